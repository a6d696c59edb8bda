#!/usr/bin/python3
"""Bursts of allocation under a real kernel's cgroup limit, as an ordinary user."""

import json
import shutil
from collections.abc import Iterator

import common
from common import ROOT, Bench, Missing, Row

TASKS = 4
SIZES = [60, 90, 120, 150]  # In MiB, for a job of 256. Each task declares 40.

# The script has no pipefail, so it exits 0 with a short output if the kernel takes `dd`.
WORKFLOW = f"""
    [items.i]
    range = "1-{TASKS}"
    [steps.burst]
    each = "i"
    memory = "40M"
    outputs = "out.$i"
    run = '''sh -c 'dd if=/dev/zero bs=${{SIZE}}M count=1 status=none | {{ sleep 1; wc -c; }}' > out.$i'''
"""

GUEST = """
    source {root}/tests/kernel/job.sh
    here=$PWD; cp {packrun} /scratch/packrun; burst=0
    for size in {sizes}; do
        enter "$here/study"; new_job 256; burst=$((burst + 1))
        (in_job SIZE=$size /scratch/packrun run bench.toml) 2> /dev/null
        /scratch/packrun tasks bench.toml --json > "$here/$burst.json"
        echo "$(oom_kills) $(grep -lx $((size << 20)) out.* | wc -l)"
    done
"""


def bursts(bench: Bench) -> Iterator[Row]:
    if not shutil.which("qemu-system-x86_64"):
        raise Missing("QEMU")
    count = bench.size(30, 2)
    bench.workflow(WORKFLOW).parent.rename(bench.folder / "study")
    script = GUEST.format(root=ROOT, packrun=bench.packrun,
                          sizes=" ".join(str(SIZES[-1 - burst % len(SIZES)]) for burst in range(count)))
    for version in ("v1", "v2"):
        flags = ["-1"] if version == "v1" else []
        minivm = [ROOT / "tests" / "minivm", *flags, "-m", 1024, "-s", ROOT, "-s", bench.packrun.parent]
        lines = common.output_of([*minivm, "bash", "-c", script], bench.folder).splitlines()
        kills, whole = (sum(int(line.split()[column]) for line in lines) for column in (0, 1))
        tasks = [task for burst in range(count)
                 for task in json.loads((bench.folder / f"{burst + 1}.json").read_text())]
        done = sum(task["state"] == "done" for task in tasks)
        yield Row(f"cgroup {version}: tasks done, and whole outputs, in {count} bursts",
                  f"{done} and {whole}",
                  str(count * TASKS), done == whole == count * TASKS)
        yield Row(f"cgroup {version}: attempts stopped, and kills by the kernel",
                  f"{sum(task['attempts'] - 1 for task in tasks)} and {kills}")


if __name__ == "__main__":
    common.main(bursts)

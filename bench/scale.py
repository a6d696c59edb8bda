#!/usr/bin/env python3
"""How much faster three jobs are than one, on the test cluster."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator

import common
from common import ROOT, Bench, Missing, Row, output_of
from runs import one_step, require_done

CORES = 4


@contextlib.contextmanager
def test_cluster() -> Iterator[dict[str, str]]:
    """The variables that reach it."""
    if os.geteuid() != 0 or not shutil.which("slurmctld", path="/usr/sbin:/usr/bin"):
        raise Missing("root and Slurm, for the test cluster")
    folder = tempfile.mkdtemp(prefix="minislurm-", dir="/tmp")
    try:
        subprocess.run([ROOT / "tests" / "minislurm", "up", folder], check=True)
        yield {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
    finally:
        subprocess.run([ROOT / "tests" / "minislurm", "down", folder], check=True)


def seconds_with(bench: Bench, cluster: dict[str, str], tasks: int, jobs: int) -> float:
    """From the start of the first job's script to the end of the last task."""
    job = f'[job]\nnode_cpus = {CORES}\nnode_memory = "500M"\nprologue = "date +%s.%N >>starts"'
    workflow = one_step(bench, tasks, 'sleep 1; echo "$i $EPOCHREALTIME" >>ends', 'memory = "20M"', job)
    output_of([bench.packrun, "scale", workflow, "--cores", CORES * jobs], env=cluster)
    deadline = time.monotonic() + 60 + tasks
    while output_of(["squeue", "--noheader"], env=cluster):
        if time.monotonic() > deadline:
            raise RuntimeError("the jobs did not end")
        time.sleep(1)
    require_done(bench, workflow, tasks)
    ends = [line.split() for line in (workflow.parent / "ends").read_text().splitlines()]
    if set(Counter(item for item, _ in ends).values()) != {1}:
        raise RuntimeError("a task ran twice")
    starts = (workflow.parent / "starts").read_text().split()
    return max(float(end.replace(",", ".")) for _, end in ends) - min(map(float, starts))


def jobs(bench: Bench) -> Iterator[Row]:
    tasks = bench.size(500, 24)
    with test_cluster() as cluster:
        one, three = (seconds_with(bench, cluster, tasks, count) for count in (1, 3))
    yield Row(f"{tasks} one-second tasks, one job of {CORES} CPUs", f"{one:.1f} s")
    yield Row(f"The same, `scale --cores {3 * CORES}`", f"{three:.1f} s")
    yield Row("Speed-up", f"{one / three:.2f} times", "at least 2.5", one / three >= 2.5)


if __name__ == "__main__":
    common.main(jobs)

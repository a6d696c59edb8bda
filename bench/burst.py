#!/usr/bin/python3
"""The burst test: tasks that declare too little, on a node that must not pass its limit."""

import contextlib
import json
import os
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import common
import runs
from common import Bench, Row, Running

MIB = 1 << 20
LIMIT = 2048 * MIB
TASKS = 24

# Sizes are of the whole process. The climbers are neighbours, so they run at the same time.
TASK = """
import mmap, sys, time
def grow_to(size):
    resident = int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
    held.append(bytearray(b"x") * max(0, (size << 20) - resident))
held = []
grow_to(290)
start = time.monotonic()
for tenth in range(1, 11) if sys.argv[1] == "890" else []:
    grow_to(290 + 60 * tenth)
    time.sleep(max(0, start + tenth / 20 - time.monotonic()))
time.sleep(1)
"""


@dataclass(frozen=True)
class Result:
    seconds: float
    peak: int
    stops: int


def resident(pids: list[int]) -> int:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    return total


def run_once(bench: Bench, memory: str, first_climber: int) -> Result:
    workflow = bench.workflow(f"""
        [items.t]
        table = "tasks.tsv"
        [steps.work]
        each = "t"
        run = '/usr/bin/python3 -S task.py "$t_peak"'
        memory = "{memory}"
    """)
    peaks = [890 if first_climber <= task < first_climber + 3 else 290 for task in range(TASKS)]
    rows = [f"{task}\t{peak}\t{peak + 10}M\n" for task, peak in enumerate(peaks)]
    workflow.with_name("tasks.tsv").write_text("id\tpeak\ttrue\n" + "".join(rows))
    workflow.with_name("task.py").write_text(TASK)

    peak = 0
    with Running([*runs.locally(bench, workflow, cpus=8), "--node-memory", f"{LIMIT // MIB}M"]) as running:
        while running.alive:
            pids = common.descendants(running.pid)
            for _ in range(5):
                # A sum that spans one task's death and another's growth was never true at any moment.
                peak = max(peak, min(resident(pids), resident(pids[::-1])))
                time.sleep(0.001)
        seconds = running.wait()
    runs.require_done(bench, workflow, TASKS)
    tasks = json.loads(common.output_of([bench.packrun, "tasks", workflow, "--json"]))
    return Result(seconds, peak, sum(task["attempts"] - 1 for task in tasks))


def burst(bench: Bench) -> Iterator[Row]:
    pairs = [(run_once(bench, "300M", first), run_once(bench, "$t_true", first))
             for first in bench.size([0, 8, 19], [8])]
    peak = max(low.peak for low, _ in pairs)
    ratios = [low.seconds / true.seconds for low, true in pairs]
    yield Row("Tasks finished, in every run", str(TASKS), str(TASKS), True)
    yield Row("Highest summed RSS of packrun and its tasks", f"{peak / MIB:,.0f} MiB", "at most 2,048 MiB",
              peak <= LIMIT)
    yield Row("Tasks stopped and run again", ", ".join(str(low.stops) for low, _ in pairs))
    informed = statistics.mean(true.seconds for _, true in pairs)
    yield Row("Time with the true sizes declared", f"{informed:.1f} s")
    yield Row("Time with 300M declared, against that", ", ".join(f"{ratio:.2f}" for ratio in ratios),
              "at most 1.35", max(ratios) <= 1.35)


if __name__ == "__main__":
    common.main(burst)

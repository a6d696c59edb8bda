#!/usr/bin/python3
"""What the memory guard costs while nothing is in danger."""

import time
from collections.abc import Iterator

import common
import runs
from common import Bench, Row, Running

TASKS = 64
SHAPES = {
    "one process each": "sleep 600",
    "a shell and a Python program of four threads each": (
        "/usr/bin/python3 -Sc 'import threading, time\n"
        "for _ in range(4): threading.Thread(target=time.sleep, args=[600]).start()'; true"),
}


def steady(bench: Bench) -> Iterator[Row]:
    seconds = bench.size(15, 2)
    for shape, run in SHAPES.items():
        workflow = runs.one_step(bench, TASKS, run, 'memory = "32M"')
        with Running([*runs.locally(bench, workflow, cpus=TASKS), "--node-memory", "16G"]) as running:
            running.wait_until(lambda: len(runs.runner_processes(bench, running.pid)) > TASKS, poll=0.2)
            time.sleep(bench.size(5, 1))
            own = runs.runner_processes(bench, running.pid)
            before = sum(map(runs.cpu_seconds, own))
            time.sleep(seconds)
            share = (sum(map(runs.cpu_seconds, own)) - before) / seconds
        yield Row(f"CPU of packrun and its keepers, with {TASKS} tasks of {shape}", f"{share:.2%} of a core",
                  "under 1%", share < 0.01)


if __name__ == "__main__":
    common.main(steady)

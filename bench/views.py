#!/usr/bin/env python3
"""How long a person waits for status, log, why and the report when there are very many tasks."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import common
import runs
from common import Bench, Row, output_of, timed

sys.path.insert(0, str(common.ROOT / "tests" / "integration" / "harness"))
import browser  # noqa: E402


def seconds_to_open(page: Path) -> float:
    """From asking a running Chromium for the file until it has painted the page."""
    with contextlib.closing(browser.Browser()) as chromium:
        chromium.open("about:blank")
        start = time.perf_counter()
        chromium.open(page.as_uri())
        seconds = time.perf_counter() - start
        if chromium.errors() or not chromium.texts("#table td"):
            raise RuntimeError("the report did not draw itself")
    return seconds


def answers(bench: Bench) -> Iterator[Row]:
    tasks = bench.size(1_000_000, 25_000)
    workflow = runs.one_step(bench, tasks, f"{runs.probe(bench)} print", "persistent = true",
                             'logs = "packed"')
    task = f"work/{tasks * 2 // 3}"
    page = bench.folder / "report.html"

    def seconds(command: str, *words: object) -> float:
        return statistics.median(timed([bench.packrun, command, workflow, *words]) for _ in range(3))

    with common.on_cores(2):
        with common.Running(runs.locally(bench, workflow)) as running:
            slowest = 0.0
            while running.alive:
                slowest = max(slowest, timed([bench.packrun, "status", workflow]))
                time.sleep(1)
            running.wait()
        runs.require_done(bench, workflow, tasks)
        if task not in output_of([bench.packrun, "log", workflow, task]):
            raise RuntimeError(f"`packrun log` did not show what {task} printed")

        status = seconds("status")
        yield Row(f"`status`, {tasks:,} tasks done", f"{status:.2f} s", "1 s", status <= 1)
        yield Row("`status` at its slowest during the run, on the same cores", f"{slowest:.2f} s")
        yield Row("`log` of one task", f"{seconds('log', task):.2f} s")
        yield Row("`why` of one task", f"{seconds('why', task):.2f} s")
        yield Row("`tasks --csv`", f"{seconds('tasks', '--csv'):.2f} s")
        yield Row("`report`", f"{seconds('report', '-o', page):.2f} s")
        size = page.stat().st_size
        yield Row("The report's size", f"{size / 1e6:.1f} MB", "5 MB", size <= 5e6)
        if browser.available():
            opening = seconds_to_open(page)
            yield Row("Opening it in Chromium", f"{opening:.2f} s", "2 s", opening <= 2)
        else:
            yield Row("Opening it in Chromium", f"not measured: needs {browser.NEEDS}")


if __name__ == "__main__":
    common.main(answers)

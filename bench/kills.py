#!/usr/bin/env python3
"""Kills runs with SIGKILL at random instants, and checks each against a ledger that the tasks write.

$SEED repeats the choice of instants and victims.
"""

import contextlib
import json
import os
import random
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import common
from common import Bench, Row, Running, descendants, output_of
from runs import locally, runner_processes

SUBJECTS = 40
WORKFLOW = f"""
    [items.i]
    range = "1-{SUBJECTS}"
    [steps.first]
    each = "i"
    run = 'bash task.sh "first.$i"'
    outputs = "out/first.$i"
    [steps.second]
    each = "i"
    after = "first"
    run = 'bash task.sh "second.$i" "out/first.$i"'
    outputs = "out/second.$i"
    [steps.summary]
    after = "second"
    run = 'bash task.sh summary out/second.*[0-9]'
    outputs = "out/summary"
"""
TASK = r"""
    note() { echo "$1 $PACKRUN_TASK $EPOCHREALTIME" >> ledger; }
    exec 9> "out/$1.lock"
    flock -n 9 || note overlap
    note start
    for input in "${@:2}"; do [[ $(< "$input") == *whole ]] || note bad-input; done
    echo half > "out/$1"
    sleep "0.$((RANDOM % 3))$((RANDOM % 10))"
    echo whole >> "out/$1"
    note end
"""


@dataclass
class Findings:
    kills: int = 0
    studies: int = 0
    repeats: int = 0
    oldest_repeat: float = 0  # How long before its kill a task had ended that then ran again.


def entries(workflow: Path) -> list[list[str]]:
    ledger = workflow.parent / "ledger"
    return [line.split() for line in ledger.read_text().splitlines()] if ledger.exists() else []


def saved_as_done(bench: Bench, workflow: Path) -> set[str]:
    rows = json.loads(output_of(["sh", "-c", '"$0" tasks "$1" --json 2> /dev/null', bench.packrun, workflow]))
    return {row["task"] for row in rows if row["state"] == "done"}


def kill_some(bench: Bench, running: Running, chance: random.Random) -> None:
    """The rank alone; the rank and its keepers, which orphans their tasks; or every process."""
    victims = chance.choice([[running.pid], runner_processes(bench, running.pid), descendants(running.pid)])
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def require(holds: object, what: str) -> None:
    if not holds:
        raise RuntimeError(what)


def carry_study(bench: Bench, chance: random.Random, findings: Findings, kills: int) -> None:
    """Runs one study to its end, through kills until `findings` has counted enough."""
    workflow = bench.workflow(WORKFLOW)
    (workflow.parent / "task.sh").write_text(TASK)
    done: set[str] = set()
    lost: dict[str, float] = {}
    while len(done) < 2 * SUBJECTS + 1:
        seen = len(entries(workflow))
        with Running(locally(bench, workflow, 4)) as running:
            # A third of the kills fall in a run's opening.
            limit = time.monotonic() + chance.uniform(0, chance.choice([0.1, 1.5, 1.5]))
            while running.alive and time.monotonic() < limit:
                time.sleep(0.002)
            killed_at = time.time()
            if running.alive and findings.kills < kills:
                kill_some(bench, running, chance)
                findings.kills += 1
            else:
                running.wait()

        for what, task, when in entries(workflow)[seen:]:
            require(what in ("start", "end"), f"{what} in {task}")
            require(task not in done, f"{task} was saved as done, and ran again")
            if what == "end":
                lost[task] = killed_at - float(when)
            elif task in lost:
                findings.repeats += 1
                findings.oldest_repeat = max(findings.oldest_repeat, lost.pop(task))
        now_done = saved_as_done(bench, workflow)
        require(done <= now_done, f"no longer done: {done - now_done}")
        for task in now_done - done:
            output = workflow.parent / "out" / task.replace("/", ".")
            require(task in lost and output.read_text() == "half\nwhole\n", f"{task} is done too soon")
        done = now_done
    findings.studies += 1


def kills(bench: Bench) -> Iterator[Row]:
    seed = int(os.environ.get("SEED", random.randrange(1 << 32)))
    print(f"SEED={seed}", flush=True)
    total, lanes = bench.size(1000, 50), 5

    def lane(number: int) -> Findings:
        findings, chance = Findings(), random.Random(seed + number)
        while findings.kills < total // lanes:
            carry_study(bench, chance, findings, total // lanes)
        return findings

    with ThreadPoolExecutor(lanes) as pool:
        found = list(pool.map(lane, range(lanes)))
    oldest = max(each.oldest_repeat for each in found)
    yield Row("Kills with no result lost, repeated once saved, or half written",
              f"{sum(each.kills for each in found):,}")
    yield Row("Studies finished through them", str(sum(each.studies for each in found)))
    yield Row("Tasks that had ended, and ran again", f"{sum(each.repeats for each in found):,}")
    yield Row("The longest before its kill that one of those had ended", f"{oldest:.2f} s",
              "2 s", oldest <= 2)


if __name__ == "__main__":
    common.main(kills)

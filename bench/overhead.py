#!/usr/bin/env python3
"""What packrun adds to each task, on two slots, beside the floor and other runners."""

import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import common
import peers
import runs
from common import Bench, Missing, Row, Running, timed

# Rank 0 is too small for a task of 1G, and rank 1 has too few CPUs for a task of three.
SMALL_MASTER, LARGE_WORKER = (1, 3, "512M"), (1, 2, "8G")
FEW = 10


def spawn(bench: Bench) -> Iterator[Row]:
    tasks, slow_tasks = bench.size((5000, 1000), (600, 100))

    def local(count: int) -> list[object]:
        return runs.locally(bench, runs.one_step(bench, count, "/bin/true"))

    def remote(count: int) -> list[object]:
        workflow = runs.one_step(bench, count, "/bin/true", 'memory = "1G"')
        return runs.on_ranks(bench, workflow, SMALL_MASTER, LARGE_WORKER)

    def rate(command: Callable[[int], list[object]], count: int = tasks) -> float:
        return count / (timed(command(FEW + count)) - timed(command(FEW)))

    def shell_rate(peer: str, count: int = tasks) -> float:
        return rate(lambda size: peers.shell_peer(bench, peer, size, "/bin/true"), count)

    rounds = bench.size(3, 1)
    runners: list[tuple[str, Callable[[], float], int, float | None]] = [
        ("packrun", partial(rate, local), rounds, 0.85),
        ("packrun, all on a remote rank", partial(rate, remote), rounds, 0.75),
        ("make", partial(shell_rate, "make"), rounds, None),
        ("xargs", partial(shell_rate, "xargs"), 1, None),
        ("GNU parallel", partial(shell_rate, "GNU parallel", slow_tasks), 1, None),
        ("Dask", partial(peers.python_peer_rate, bench, "dask", slow_tasks), 1, None),
        ("TaskVine", partial(peers.python_peer_rate, bench, "taskvine", slow_tasks), 1, None),
    ]
    probe = runs.probe(bench)
    with common.on_cores(2):
        floors = [tasks / timed([probe, "floor", tasks, 2])]
        for name, measure, repeats, target in runners:
            results = []
            try:
                for _ in range(repeats):
                    measured = measure()
                    floors.append(tasks / timed([probe, "floor", tasks, 2]))
                    results.append((measured / statistics.mean(floors[-2:]), measured))
            except Missing as what:
                yield Row(name, f"not measured: needs {what}")
                continue
            share, measured = statistics.median_low(results)
            value = f"{share:.2f} of the floor, {measured:,.0f} a second"
            yield Row(name, value, f"at least {target}", share >= target) if target else Row(name, value)
        yield Row("The floor", f"{min(floors):,.0f} to {max(floors):,.0f} a second")
        yield Row(f"packrun, a whole run of {FEW} tasks", f"{timed(local(FEW)):.2f} s")


def persistent(bench: Bench) -> Iterator[Row]:
    tasks = bench.size(100_000, 5000)
    workflow = runs.one_step(bench, tasks, f"{runs.probe(bench)} answer", "persistent = true")
    with common.on_cores(2):
        rate = tasks / timed(runs.locally(bench, workflow))
        runs.require_done(bench, workflow, tasks)
        yield Row("packrun, empty tasks", f"{rate:,.0f} a second", "at least 20,000", rate >= 20_000)
        try:
            dask = peers.python_peer_rate(bench, "dask-functions", bench.size(3000, 300))
            yield Row("Dask, empty functions", f"{dask:,.0f} a second; packrun: {rate / dask:.0f} times that")
        except Missing as what:
            yield Row("Dask, empty functions", f"not measured: needs {what}")


def idle(bench: Bench) -> Iterator[Row]:
    window = bench.size(4, 1)

    def shares(tasks: int, ranks: int) -> list[float]:
        workflow = runs.one_step(bench, tasks, "echo >> started; sleep 600")
        command = runs.on_ranks(bench, workflow, (ranks, 2, "4G")) if ranks else runs.locally(bench, workflow)
        with Running(command) as running:
            running.wait_until(lambda: runs.size_of(workflow.with_name("started")) == tasks)
            time.sleep(1.5)
            roots = [runs.rank_process(bench, running.pid, rank) for rank in range(ranks)] or [running.pid]
            groups = [runs.runner_processes(bench, root) for root in roots]
            before = [sum(map(runs.cpu_seconds, group)) for group in groups]
            time.sleep(window)
            after = [sum(map(runs.cpu_seconds, group)) for group in groups]
            return [(end - start) / window for start, end in zip(before, after)]

    for name, share in zip(["Without MPI", "Rank 0", "Rank 1"], shares(2, 0) + shares(4, 2)):
        yield Row(f"{name}, with its keepers", f"{share:.2%} of a core", "under 1%", share < 0.01)


def latency(bench: Bench) -> Iterator[Row]:
    hops, quiet = bench.size((6, 3), (2, 1))
    stamp = 'echo "$EPOCHREALTIME $PACKRUN_NODE" >> stamps'
    steps = [f"[steps.s{hop}]\n" + (f'after = "s{hop - 1}"\n' if hop else "")
             + f"run = '{stamp}; sleep {quiet if hop < hops else 0}; {stamp}'\n"
             + ('memory = "1G"\n' if hop % 2 else 'cpus = 3\nmemory = "64M"\n') for hop in range(hops + 1)]
    workflow = bench.workflow("".join(steps))
    timed(runs.on_ranks(bench, workflow, SMALL_MASTER, LARGE_WORKER), env={"LC_ALL": "C"})
    stamps = [line.split() for line in workflow.with_name("stamps").read_text().splitlines()]
    handovers = list(zip(stamps[1::2], stamps[2::2]))
    if any(end[1] == start[1] for end, start in handovers):
        raise RuntimeError(f"the tasks did not alternate between the ranks: {stamps}")
    gaps = [1000 * (float(start[0]) - float(end[0])) for end, start in handovers]
    yield Row(f"From a task's end to its dependent's start on the other rank, after {quiet} s of quiet",
              f"{statistics.median(gaps):.1f} ms; at worst {max(gaps):.1f} ms", "under 20 ms", max(gaps) < 20)


def files(bench: Bench) -> Iterator[Row]:
    if not shutil.which("strace"):
        raise Missing("strace")
    tasks = bench.size(1000, 200)

    def operations(count: int, run: str, logs: str) -> tuple[int, int]:
        """The system calls that name something in the workflow's folder, and the files left there."""
        workflow = runs.one_step(bench, count, run, top=f'logs = "{logs}"')
        trace = bench.folder / "trace"
        timed(["strace", "-f", "--seccomp-bpf", "-y", "-e", "trace=%file,%desc", "-o", trace,
               *runs.locally(bench, workflow)], workflow.parent)
        # strace shows the working folder beside an absolute path too.
        calls = re.sub(r'AT_FDCWD<[^>]*>, "/', '"/', trace.read_text(errors="replace")).splitlines()
        inside = re.compile(rf'(?:\(|, )(?:"|\w+<){re.escape(str(workflow.parent))}|^\d+ +\w+\("[^/]')
        return (sum(1 for call in calls if inside.search(call)),
                sum(path.is_file() for path in workflow.parent.rglob("*")))

    for kind, run, logs in [("silent", "/bin/true", "files"), ("printing", "/bin/echo hello", "files"),
                            ("printing", "/bin/echo hello", "packed")]:
        few, many = operations(FEW, run, logs), operations(FEW + tasks, run, logs)
        calls, made = ((after - before) / tasks for before, after in zip(few, many))
        value = f"{calls:.2f} operations, {made:.3f} new files"
        name = f'A {kind} task, `logs = "{logs}"`'
        yield Row(name, value, "under 0.1 operations", calls < 0.1) if kind == "silent" else Row(name, value)


def loud(bench: Bench) -> Iterator[Row]:
    size = bench.size(3 << 30, 200 << 20)

    def beside(redirection: str) -> tuple[float, int]:
        """The longest wait between the neighbours' starts, and packrun's peak memory."""
        workflow = bench.workflow(f"""
            [items.i]
            range = "1-{bench.size(1500, 200)}"
            [steps.begin]
            run = "/bin/true"
            [steps.loud]
            run = 'touch begun; yes {"x" * 79} | head -c {size} {redirection} || test $? = 141'
            [steps.neighbour]
            after = "begin"
            each = "i"
            run = 'if [ -e begun ]; then echo "$EPOCHREALTIME" >> stamps; fi'
            """)
        with Running(runs.locally(bench, workflow), env={"LC_ALL": "C"}) as running:
            _, peak = runs.watch(bench, running)
        logged = sum(log.stat().st_size for log in workflow.parent.rglob("*.log"))
        if not redirection and logged < size:
            raise RuntimeError(f"the log has {logged} of {size} bytes")
        stamps = sorted(map(float, workflow.with_name("stamps").read_text().split()))
        shutil.rmtree(workflow.parent)
        return max(after - before for before, after in zip(stamps, stamps[1:])), peak

    with common.on_cores(2):
        for name, redirection in [("to its log", ""), ("to /dev/null", ">/dev/null")]:
            gap, peak = beside(redirection)
            yield Row(f"Beside a task that prints {size / 2**30:.1f} GiB {name}",
                      f"neighbours wait at most {1000 * gap:.0f} ms; packrun holds {runs.megabytes(peak)}")


if __name__ == "__main__":
    common.main(spawn, persistent, idle, latency, files, loud)

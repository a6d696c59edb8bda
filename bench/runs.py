"""Starting packrun as the benchmarks do, and reading what its processes use from /proc."""

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from common import ROOT, Bench, Missing, Running, descendants, output_of, timed


def probe(bench: Bench) -> Path:
    """Compiles probe.cpp, statically where it can, so that it starts as fast as a program can."""
    program = bench.folder / "probe"
    if not program.exists():
        command = [os.environ.get("CXX", "c++"), "-O2", ROOT / "bench" / "probe.cpp", "-o", program]
        try:
            timed([*command, "-static"])
        except RuntimeError:
            timed(command)
    return program


def one_step(bench: Bench, tasks: int, run: str, keys: str = "", top: str = "") -> Path:
    """A workflow whose one step, `work`, has `tasks` tasks."""
    return bench.workflow(f'{top}\n[items.i]\nrange = "1-{tasks}"\n'
                          f'[steps.work]\neach = "i"\nrun = {json.dumps(run)}\n{keys}\n')


def locally(bench: Bench, workflow: Path, cpus: int = 2) -> list[object]:
    return [bench.packrun, "run", workflow, "--node-cpus", cpus, "--node-gpus", 0]


def on_ranks(bench: Bench, workflow: Path, *groups: tuple[int, int, str],
             options: Sequence[object] = ()) -> list[object]:
    """Each rank is a node of its own. A group is a number of ranks, and the CPUs and memory of each."""
    if not shutil.which("mpirun") or "open-mpi.org" not in output_of(["mpirun", "--version"]):
        raise Missing("Open MPI's mpirun")
    command: list[object] = ["env", "PACKRUN_RANKS_AS_NODES=1", "mpirun", "--oversubscribe",
                             "--bind-to", "none", *options]
    for ranks, cpus, memory in groups:
        command += ["-n", ranks, *locally(bench, workflow, cpus), "--node-memory", memory, ":"]
    return command[:-1]


def require_done(bench: Bench, workflow: Path, tasks: int) -> None:
    counts = json.loads(output_of([bench.packrun, "status", workflow, "--json"]))["counts"]
    if counts["done"] != tasks:
        raise RuntimeError(f"{tasks} tasks should be saved as done, but the state has {counts}")


def runner_processes(bench: Bench, root: int) -> list[int]:
    """Ranks and keepers, but not their tasks."""
    found = []
    for pid in descendants(root):
        with contextlib.suppress(OSError):
            if os.path.samefile(f"/proc/{pid}/exe", bench.packrun):
                found.append(pid)
    return found


def rank_process(bench: Bench, root: int, rank: int) -> int:
    wanted = f"OMPI_COMM_WORLD_RANK={rank}".encode()
    return next(pid for pid in runner_processes(bench, root)
                if wanted in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. The number is what clock_getcpuclockid gives on Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_memory(pids: Sequence[int]) -> int:
    """The sum of their highest resident sizes, so pages that they share count more than once."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            total += int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
    return total


def watch(bench: Bench, running: Running) -> tuple[float, int]:
    """Waits for packrun to succeed. Returns its seconds, and the peak memory of its own processes."""
    peak = 0
    while running.alive:
        peak = max(peak, peak_memory(runner_processes(bench, running.pid)))
        time.sleep(0.02)
    return running.wait(), peak


def size_of(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"

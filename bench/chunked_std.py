#!/usr/bin/env python3
"""examples/chunked-std beside dask.array on CPUs and CuPy on a GPU. $CHUNKED_STD names the program."""

import importlib.util
import itertools
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import common
import peers
from array_peers import CHUNK
from common import ROOT, Bench, Missing, Row, Running, output_of, timed

FULL = (200_000, 200_000)
ARRAY_PEERS = ROOT / "bench" / "array_peers.py"

Shape = tuple[int, int]


def program(bench: Bench) -> Path:
    found = Path(os.environ.get("CHUNKED_STD", bench.packrun.parent / "chunked-std")).absolute()
    if not found.exists():
        raise Missing(str(found))
    return found


def chunks(shape: Shape) -> int:
    return shape[0] // CHUNK[0] * (shape[1] // CHUNK[1])


def example(bench: Bench, shape: Shape, gpus: int = 0) -> tuple[Path, list[object]]:
    """The example's own workflow at this shape, and the command that runs it."""
    text = (ROOT / "examples" / "chunked-std" / "std.toml").read_text()
    workflow = bench.workflow(text.replace(str(list(FULL)), str(list(shape))))
    on_gpus = ["--node-gpus", gpus, "--set", f"GPUS={gpus}", "--set", "RESULT=std.csv"] if gpus else []
    return workflow, [bench.packrun, "run", workflow, "--set", f"PROGRAM={program(bench)}", *on_gpus]


def checked_path(summary: str, shape: Shape) -> str:
    """The path that `merge` names, once its summary shows a right answer for the whole array."""
    found = re.search(rf"chunks: {chunks(shape)} on (.*)\n.*\n.* {shape[1] // 2} standard deviations, "
                      r"from (.*) to (.*)", summary)
    if not found or not 0.9 < float(found[2]) < 1 < float(found[3]) < 1.1:
        raise RuntimeError(f"wrong result:\n{summary}")
    return found[1]


def merge_log(bench: Bench, workflow: Path) -> str:
    return output_of([bench.packrun, "log", workflow, "merge"])


def dask(bench: Bench) -> Iterator[Row]:
    shape = bench.size((200_000, 32_000), (20_000, 8000))
    python = peers.peers_python("dask.array")
    with common.on_cores(2):
        workflow, command = example(bench, shape)
        ours = timed(command)
        theirs, _ = peers.run_script(bench, [python, ARRAY_PEERS, "dask", *shape])
    path = checked_path(merge_log(bench, workflow), shape)
    yield Row(f"dask.array, {chunks(shape)} chunks on two cores", f"{theirs:.1f} s")
    yield Row(f"packrun, on {path}", f"{ours:.1f} s, {theirs / ours:.1f} times as fast", "at least 8 times",
              theirs / ours >= 8)


def killed(bench: Bench) -> Iterator[Row]:
    shape = bench.size(FULL, (200_000, 20_000))
    workflow, command = example(bench, shape)
    parts = workflow.parent / "out" / "parts"
    with common.on_cores(2):
        with Running(command) as running:
            running.wait_until(lambda: len(list(parts.glob("*.part"))) >= chunks(shape) // 2, poll=0.1)
        before, killed_at = time.time() - running.started, time.time()
        written = list(parts.glob("*.part"))
        after = timed(command)
    path = checked_path(merge_log(bench, workflow), shape)
    again = sum(part.stat().st_mtime > killed_at for part in written)
    yield Row(f"{chunks(shape):,} chunks on two cores ({path}), with SIGKILL halfway",
              f"{before:.1f} s, then {after:.1f} s to finish; {again} chunks were computed twice")


def without_packrun(bench: Bench, shape: Shape) -> tuple[float, str]:
    """Feeds the program its tasks from a file. Returns the seconds, and what `merge` printed."""
    folder = Path(tempfile.mkdtemp(dir=bench.folder))
    with open(folder / "tasks", "w") as tasks:
        for top, left in itertools.product(range(0, shape[0], CHUNK[0]), range(0, shape[1], CHUNK[1])):
            print(json.dumps({"chunk": f"{top}_{left}", "chunk_start": f"{top},{left}",
                              "chunk_stop": f"{top + CHUNK[0]},{left + CHUNK[1]}"}), file=tasks)
    script = '"$0" draw parts 0 <tasks 3>answers && "$0" merge parts std.csv'
    with Running(["sh", "-c", script, program(bench)], folder) as running:
        return running.wait(), running.output


def cupy(bench: Bench) -> Iterator[Row]:
    shape = bench.size(FULL, (20_000, 8000))
    rate = re.search(r"^cuda\t([\d.e+]+) ", output_of([program(bench), "paths"]), re.MULTILINE)
    if not rate or not importlib.util.find_spec("cupy"):
        raise Missing("a GPU, the example built with nvcc, and CuPy in this Python")

    def through_packrun() -> tuple[float, str]:
        workflow, command = example(bench, shape, gpus=1)
        return timed(command), merge_log(bench, workflow)

    ways = {"The program alone": lambda: without_packrun(bench, shape)}
    if bench.packrun.exists():
        ways["Through packrun"] = through_packrun
    peers.run_script(bench, [sys.executable, ARRAY_PEERS, "cupy", 2 * CHUNK[0], CHUNK[1]])  # Fills its cache.
    theirs = []
    ours: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(bench.size(5, 1)):
        theirs.append(peers.run_script(bench, [sys.executable, ARRAY_PEERS, "cupy", *shape]))
        for name, run in ways.items():
            seconds, summary = run()
            ours[name].append(seconds)
            if not (path := checked_path(summary, shape)).startswith("cuda"):
                raise RuntimeError(f"the example ran on {path}, not on the GPU")

    def spread(times: list[float]) -> str:
        return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"

    loops, wholes = [loop for loop, _ in theirs], [whole for _, whole in theirs]
    yield Row(f"CuPy, {chunks(shape):,} chunks, the whole process", spread(wholes))
    for name, times in ours.items():
        ratio = statistics.median(wholes) / statistics.median(times)
        yield Row(f"{name}, on {path}", f"{spread(times)}, {ratio:.1f} times as fast", "at least twice",
                  ratio >= 2)
    cupy_chunk = statistics.median(loops) / chunks(shape)
    our_chunk = CHUNK[0] * CHUNK[1] / float(rate[1]) / 1e9
    yield Row("One chunk once CUDA has started, with no file written",
              f"{our_chunk * 1e6:.0f} us against CuPy's {cupy_chunk * 1e6:.0f} us")


if __name__ == "__main__":
    common.main(dask, killed, cupy)

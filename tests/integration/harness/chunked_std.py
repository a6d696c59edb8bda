"""The example program, and its generator written again in numpy. $CHUNKED_STD names the program."""

import itertools
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .programs import PACKRUN, PATIENCE, ROOT
from .study import Study

PROGRAM = Path(os.environ.get("CHUNKED_STD", PACKRUN.parent / "chunked-std")).absolute()
TOLERANCE = 1e-5  # The one that docs/gpus.md states.

Shape = tuple[int, int]


def philox(counter: Sequence[NDArray[np.uint64]], seed: int) -> list[NDArray[np.uint64]]:
    mask, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    a, b, c, d = counter
    for step in range(10):
        key0 = np.uint64((seed + step * 0x9E3779B9) % 2**32)
        key1 = np.uint64(((seed >> 32) + step * 0xBB67AE85) % 2**32)
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (second >> half) ^ b ^ key0, second & mask, (first >> half) ^ d ^ key1, first & mask
    return [a, b, c, d]


def draw(shape: Shape, seed: int) -> NDArray[np.float64]:
    """The random array, in double precision."""
    row, quad = np.indices((shape[0], (shape[1] + 3) // 4), dtype=np.uint64)
    words = philox([quad, row, 0 * row, 0 * row], seed)
    columns = []
    for length, angle in (words[:2], words[2:]):
        radius = np.sqrt(-2 * np.log(((length >> np.uint64(1)) + 0.5) / 2**31))
        columns += [radius * turn(angle * (2 * np.pi / 2**32)) for turn in (np.cos, np.sin)]
    return 10 + np.stack(columns, axis=-1).reshape(shape[0], -1)[:, :shape[1]]


def chunk_tasks(shape: Shape, size: Shape) -> list[str]:
    """The lines that packrun would send."""
    return [
        json.dumps({"chunk": f"{top // size[0]}_{left // size[1]}", "chunk_start": f"{top},{left}",
                    "chunk_stop": f"{min(top + size[0], shape[0])},{min(left + size[1], shape[1])}"})
        for top, left in itertools.product(range(0, shape[0], size[0]), range(0, shape[1], size[1]))
    ]


def call(folder: Path, *words: object, tasks: Sequence[str] = ()) -> "subprocess.CompletedProcess[str]":
    """Runs the program with descriptor 3 on the file `answers`."""
    return subprocess.run(["sh", "-c", '"$@" 3>answers', "sh", PROGRAM, *map(str, words)], cwd=folder,
                          input="".join(f"{task}\n" for task in tasks), capture_output=True, text=True,
                          timeout=PATIENCE)


def available_paths() -> list[str]:
    assert PROGRAM.is_file(), f"{PROGRAM} is missing: build with PACKRUN_EXAMPLES=ON, or set CHUNKED_STD"
    listing = subprocess.run([PROGRAM, "paths"], check=True, capture_output=True, text=True).stdout
    return [line.split("\t")[0] for line in listing.splitlines() if "unavailable" not in line]


def reduce(folder: Path, tasks: Sequence[str], command: str,
           *words: object) -> tuple[NDArray[np.float64], str]:
    """Each kept column's mean and deviation, as two rows, and what `merge` printed."""
    folder.mkdir()
    served = call(folder, command, "parts", *words, tasks=tasks)
    assert (folder / "answers").read_text() == "ok\n" * len(tasks), served
    merged = call(folder, "merge", "parts", "result.csv")
    assert merged.returncode == 0, merged
    return np.loadtxt(folder / "result.csv", delimiter=",", skiprows=1, ndmin=2).T, merged.stdout


def expected(array: NDArray[np.generic]) -> NDArray[np.float64]:
    kept = (array.astype(np.float64) + 1)[::2, ::2]
    return np.stack([kept.mean(axis=0), kept.std(axis=0)])


def use_example(study: Study, name: str, shape: Shape = (200000, 200000),
                size: Shape = (10000, 4000)) -> None:
    """Makes one of the example's workflows the study's, with another array in place of the large one."""
    text = (ROOT / "examples" / "chunked-std" / name).read_text()
    text = text.replace("[200000, 200000]", str(list(shape))).replace("[10000, 4000]", str(list(size)))
    study.workflow(text.replace("../../build/chunked-std", str(PROGRAM)))


def read_result(file: Path) -> NDArray[np.float64]:
    import h5py  # The tests of the arithmetic run without it.

    with h5py.File(file) as result:
        return np.stack([result["mean"][:], result["std"][:]])

"""The example's two workflows, under packrun."""

import random
import signal

import h5py
import numpy as np
import pytest
from harness import Study
from harness.chunked_std import PROGRAM, TOLERANCE, Shape, draw, expected, read_result, use_example
from numpy.testing import assert_allclose

TWO_SLOTS = ("--node-cpus", 2, "--node-gpus", 0)


def check_result(study: Study, shape: Shape, seed: int) -> None:
    result = read_result(study.folder / "out/std.h5")
    assert_allclose(result, expected(draw(shape, seed)), rtol=0, atol=TOLERANCE)


def test_the_random_array_matches_numpy_with_ragged_chunks(study: Study) -> None:
    seed, shape = random.getrandbits(63), (1001, 523)
    print("seed:", seed)
    use_example(study, "std.toml", shape, (333, 131))
    study.run(*TWO_SLOTS, "--set", f"SEED={seed}")
    assert study.counts() == {"done": 4 * 4 + 1}
    check_result(study, shape, seed)

    # Each process names its path once, so sixteen tasks shared at most two processes.
    logs = "".join(log.read_text() for log in (study.state / "logs" / "moments").iterdir())
    assert 1 <= logs.count("path: ") <= 2


def test_parts_of_an_earlier_chunking_are_left_out(study: Study) -> None:
    for size in ((10, 10), (25, 40)):
        use_example(study, "std.toml", (50, 40), size)
        study.run(*TWO_SLOTS)
        check_result(study, (50, 40), 0)
    assert "chunks: 2 on " in study.log("merge")


def test_a_killed_run_resumes_to_the_same_answer(study: Study) -> None:
    shape = (400, 200)
    use_example(study, "std.toml", shape, (100, 50))
    parts = study.folder / "out" / "parts"
    study.write("gate", f"""
        #!/bin/bash
        while read -r task; do
          if [[ -e closed && $task == *'"3_3"'* ]]; then sleep 600; fi
          echo "$task"
        done | '{PROGRAM}' "$@"
        """, executable=True)
    flags = (*TWO_SLOTS, "--set", "PROGRAM=./gate")
    closed = study.write("closed", "")
    run = study.start(*flags)
    study.wait_for_count("done", 8)
    run.signal(signal.SIGKILL)
    run.wait(-signal.SIGKILL)
    done = {parts / f"{row['item']}.part" for row in study.tasks().values() if row["state"] == "done"}
    written = {part: part.stat().st_mtime_ns for part in done}
    assert 8 <= len(done) < 16

    closed.unlink()
    study.run(*flags)
    assert {part: part.stat().st_mtime_ns for part in done} == written
    check_result(study, shape, 0)


@pytest.mark.parametrize("dtype, chunks, tasks", [
    ("float32", (64, 50), 5 * 4), ("float64", (301, 33), 1 * 6), (">i2", (77, 171), 4 * 1),
])
def test_a_dataset_is_reduced_in_its_own_chunks(study: Study, dtype: str, chunks: Shape, tasks: int) -> None:
    seed = random.getrandbits(32)
    print("seed:", seed)
    # Far from zero, where a sum of squares would lose every digit.
    mean = 1e9 if dtype == "float64" else 1e4
    array = np.random.default_rng(seed).normal(mean, 30, (301, 171)).astype(dtype)
    file = study.folder / "my array.h5"
    with h5py.File(file, "w") as made:
        made.create_dataset("group/values", data=array, chunks=chunks, compression="gzip")
    use_example(study, "dataset.toml")
    study.run(*TWO_SLOTS, "--set", f"FILE={file}", "--set", "DATASET=/group/values")
    assert study.counts() == {"done": tasks + 1}
    assert_allclose(read_result(study.folder / "out/dataset-std.h5"), expected(array), rtol=1e-8)


@pytest.mark.parametrize("values, message", [
    (np.zeros((4, 4, 4)), "must have two dimensions"), (np.full((4, 4), b"text"), "as numbers"),
])
def test_an_unsuitable_dataset_fails_with_the_reason(study: Study, values: object, message: str) -> None:
    with h5py.File(study.folder / "array.h5", "w") as made:
        made.create_dataset("x", data=values, chunks=True)
    use_example(study, "dataset.toml")
    study.run(*TWO_SLOTS, expect=1)
    assert study.counts() == {"failed": 1, "blocked": 1}
    assert any(message in (row["reason"] or "") for row in study.tasks().values())

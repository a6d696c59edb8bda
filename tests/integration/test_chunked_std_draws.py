"""The example's arithmetic, on every path that this machine has. Needs neither packrun nor HDF5."""

import math
import random
import re
from pathlib import Path

import numpy as np
import pytest
from harness.chunked_std import (TOLERANCE, Shape, available_paths, call, chunk_tasks, draw, expected, philox,
                                 reduce)
from numpy.testing import assert_allclose


@pytest.fixture(scope="module")
def paths() -> list[str]:
    found = available_paths()
    assert {"portable", "kernel-on-host"} <= set(found)
    print("paths:", found)
    return found


@pytest.mark.parametrize("counter, seed, answer", [
    ([0, 0, 0, 0], 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    ([0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], 0x299F31D0A4093822,
     [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]),
])
def test_the_reference_gives_philox_known_answers(counter: list[int], seed: int, answer: list[int]) -> None:
    words = philox([np.array([word], dtype=np.uint64) for word in counter], seed)
    assert [int(word[0]) for word in words] == answer


@pytest.mark.parametrize("shape, size", [
    ((1001, 523), (1001, 523)), ((1001, 523), (333, 131)), ((301, 7), (1, 3)), ((260, 9), (129, 1)),
])
def test_every_path_matches_numpy_whatever_the_chunks_and_their_order(
        tmp_path: Path, paths: list[str], shape: Shape, size: Shape) -> None:
    seed = random.getrandbits(64)
    print("seed:", seed)
    tasks = chunk_tasks(shape, size)
    random.Random(seed).shuffle(tasks)
    array = draw(shape, seed)
    for path in paths:
        result, printed = reduce(tmp_path / path, tasks, "draw", seed, path)
        assert_allclose(result, expected(array), rtol=0, atol=TOLERANCE, err_msg=path)
        assert f"chunks: {len(tasks)} on {path}" in printed
        # This mean takes in the three quarters of the array that the reduction drops.
        mean_of_all = re.findall(r"mean of all values: (.*)", printed)[0]
        assert float(mean_of_all) == pytest.approx(array.mean() + 1, abs=2e-6), path


def test_single_draws_match_numpy_and_are_normal(tmp_path: Path, paths: list[str]) -> None:
    shape = (1, 200_000)  # With one row, a column's mean is its one value.
    for path in paths:
        (values, spread), _ = reduce(tmp_path / path, chunk_tasks(shape, shape), "draw", 1, path)
        error = np.abs(values - expected(draw(shape, 1))[0])
        # A radius near 0 is the root of a rounded logarithm, so a rare draw is less exact.
        assert np.quantile(error, 0.999) < TOLERANCE and error.max() < 1e-3, path
        assert not spread.any()
        below = np.array([(1 + math.erf((value - 11) / math.sqrt(2))) / 2 for value in np.sort(values)])
        distance = np.abs(below - np.linspace(0, 1, len(below))).max()
        assert distance * math.sqrt(len(below)) < 1.63, path  # Kolmogorov-Smirnov, at 1%.


def test_the_fastest_path_is_chosen_and_named(tmp_path: Path, paths: list[str]) -> None:
    served = call(tmp_path, "draw", "parts", 0, tasks=chunk_tasks((4, 4), (2, 2)))
    assert served.stdout.count(f"path: {paths[0]}") == 1


def test_a_bad_task_fails_alone(tmp_path: Path) -> None:
    good = chunk_tasks((4, 4), (4, 4))[0]
    tasks = ["nonsense", '{"x": "1"}', good.replace("4,4", "4,4,4"), good.replace("4,4", "0,4"),
             good.replace("4,4", "4,9999999999"), good.replace("{", r'{"note": "a \"quoted\\\" }, word", ')]
    assert call(tmp_path, "draw", "parts", 0, tasks=tasks).returncode == 0
    answers = (tmp_path / "answers").read_text().splitlines()
    wanted = ["fail the task is not a JSON", "$chunk", "two dimensions", "empty", "at most", "ok"]
    assert len(answers) == len(wanted), answers
    assert all(text in answer for text, answer in zip(wanted, answers)), answers


@pytest.mark.parametrize("fault, message", [
    ("missing", "do not cover"), ("repeated", "do not cover"), ("cut", "not a whole part"),
    ("foreign", "with seed 2"),
])
def test_merge_refuses_parts_that_are_not_one_whole_array(tmp_path: Path, fault: str, message: str) -> None:
    tasks = chunk_tasks((8, 8), (4, 4))
    call(tmp_path, "draw", "parts", 1, tasks=tasks)
    part = tmp_path / "parts" / "0_1.part"
    if fault == "missing":
        part.unlink()
    elif fault == "repeated":
        part.with_stem("again").write_bytes(part.read_bytes())
    elif fault == "cut":
        part.write_bytes(part.read_bytes()[:-1])
    else:
        call(tmp_path, "draw", "parts", 2, tasks=tasks[1:2])
    merged = call(tmp_path, "merge", "parts", "result.csv")
    assert merged.returncode == 1 and message in merged.stderr
    assert not (tmp_path / "result.csv").exists()

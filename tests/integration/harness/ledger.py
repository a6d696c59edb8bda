"""Holding tasks at a known point, and checking what ran against the checkpoint."""

import fcntl
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import h5py

from .study import Study


class Gate:
    """A task that runs `flock -s NAME true` waits there, using no CPU, until the gate is opened."""

    def __init__(self, study: Study, name: str = "gate") -> None:
        self._file = (study.folder / name).open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def open(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class Attempt:
    task: str
    run: str
    node: str
    ending: str
    cpus: int
    memory_budget: int
    gpus: str
    began_us: int
    seconds: float


def read_attempts(study: Study) -> list[Attempt]:
    """From checkpoint.h5, as a user would read them."""
    with h5py.File(study.state / "checkpoint.h5", locking=False) as file:
        columns = [file["attempts"][name][:].tolist() for name in Attempt.__annotations__]
    return [Attempt(*(cell.decode() if isinstance(cell, bytes) else cell for cell in row))
            for row in zip(*columns)]


def assert_each_done_once(study: Study, tasks: Iterable[str]) -> None:
    """Also that no attempt was taken for a failure."""
    attempts = read_attempts(study)
    assert Counter(a.task for a in attempts if a.ending == "done") == Counter(tasks)
    assert {a.ending for a in attempts} <= {"done", "interrupted", "lost"}

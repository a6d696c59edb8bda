"""Running programs and waiting for what they do."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pytest

ROOT = Path(__file__).resolve().parents[3]
PACKRUN = Path(os.environ.get("PACKRUN", ROOT / "build" / "packrun")).absolute()

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 120.0

T = TypeVar("T")


def base_environment() -> dict[str, str]:
    """The caller's environment with `packrun` on PATH, less any batch job that the tests run in."""
    foreign = ("SLURM_", "SBATCH_", "SRUN_", "PBS_", "PMI_", "PMIX_", "PACKRUN_", "CUDA_VISIBLE_DEVICES")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    # Tasks that call `python3` get the one that has the tests' packages.
    environment["PATH"] = f"{PACKRUN.parent}:{Path(sys.executable).parent}:{environment['PATH']}"
    environment.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    return environment


def require(program: str, package: str = "") -> None:
    """Skips the test if the program is not on the PATH."""
    if not shutil.which(program):
        pytest.skip(f"needs {package or program}")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:.0f} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def state_of(pid: int) -> str:
    """The kernel's letter, such as T for stopped. Empty once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return ""


def is_running(pid: int) -> bool:
    """A zombie does not count."""
    return state_of(pid) not in ("", "Z")


def name_of(pid: int) -> str:
    """Empty once it has ended."""
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip() if is_running(pid) else ""
    except OSError:
        return ""


def descendants(pid: int) -> list[int]:
    """Parents come before their children."""
    found = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                found += [int(child), *descendants(int(child))]
    return found


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str


class Process:
    """A program in the background, in a session of its own. Its output can be read at any time."""

    def __init__(self, command: Sequence[object], folder: Path, environment: Mapping[str, str],
                 stdin: str = "") -> None:
        self.command = [str(word) for word in command]
        self._output = [tempfile.TemporaryFile("a+b") for _ in range(2)]
        with tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            given.seek(0)
            self._child = subprocess.Popen(self.command, cwd=folder, env=environment, stdin=given,
                                           stdout=self._output[0], stderr=self._output[1],
                                           start_new_session=True)
        self.pid = self._child.pid

    def _read(self, index: int) -> str:
        descriptor = self._output[index].fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def stdout(self) -> str:
        return self._read(0)

    @property
    def stderr(self) -> str:
        return self._read(1)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def signal_group(self, number: int) -> None:
        """As a terminal sends Ctrl-C."""
        os.killpg(self.pid, number)

    def wait_for_stderr(self, text: str) -> None:
        wait_for(lambda: text in self.stderr or not self.running, f"{text!r} from {self.command}")
        assert text in self.stderr, self._describe()

    def wait(self, expect: int | None = 0, timeout: float = PATIENCE) -> Result:
        """Checks the exit status, unless `expect` is None. A signal gives its negative number."""
        try:
            status = self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"no end after {timeout:.0f} s: {self._describe()}") from None
        assert expect is None or status == expect, f"exit {status}, not {expect}: {self._describe()}"
        return Result(status, self.stdout, self.stderr)

    def close(self) -> None:
        """Kills it and its descendants, if it still runs."""
        if self.running:
            for pid in [self.pid, *descendants(self.pid)]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._child.wait()
        for file in self._output:
            file.close()

    def _describe(self) -> str:
        return f"{shlex.join(self.command)}\n{self.stdout[-4000:]}{self.stderr[-4000:]}"

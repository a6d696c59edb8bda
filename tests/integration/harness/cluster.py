"""A real Slurm cluster of this test's own, from tests/minislurm."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .programs import PATIENCE, ROOT, descendants, name_of, wait_for
from .study import Study

MINISLURM = ROOT / "tests" / "minislurm"
LIVE_STATES = {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED"}


class Cluster:
    """n1 has 8 CPUs and 4000M, n2 4 and 2000M, and n3 4, 2000M and two stand-in GPUs.

    While it is up, the study's own commands reach it: `sbatch` and its kin are on their PATH.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        # Not under the test's folder: it holds Unix sockets, whose paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="minislurm-", dir="/tmp"))
        self.folder.chmod(0o755)  # For jobs of other users than root.
        self._scripts = 0
        study.env["PATH"] = f"{self.folder / 'bin'}{os.pathsep}{study.env['PATH']}"

    def up(self, slurm_conf: str = "") -> None:
        """Starts it, or reboots the nodes that have crashed."""
        subprocess.run([MINISLURM, "up", self.folder], check=True,
                       env={**os.environ, "MINISLURM_CONF": slurm_conf})

    def down(self) -> None:
        subprocess.run([MINISLURM, "down", self.folder], check=True)

    def on(self, host: str, *command: object, check: bool = True,
           env: Mapping[str, str] | None = None) -> str:
        """Runs a command on head, n1, n2 or n3, and returns its output. Each host has its own PIDs."""
        words = [str(word) for word in (self.folder / "bin" / "on", host, *command)]
        result = subprocess.run(words, cwd=self.study.folder, env={**self.study.env, **(env or {})},
                                stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)
        assert not check or result.returncode == 0, f"{shlex.join(words)}: {result.stdout}{result.stderr}"
        return result.stdout

    def sbatch(self, script: str, flags: str = "", env: Mapping[str, str] | None = None) -> "Job":
        """Submits the text of a bash script from the study's folder."""
        self._scripts += 1
        text = textwrap.dedent(script).strip("\n")
        path = self.study.write(f"job-{self._scripts}.sh", f"#!/bin/bash\n{text}\n")
        answer = self.on("head", "sbatch", "--parsable", "--open-mode=append", *shlex.split(flags), path,
                         env=env)
        return self.job(answer.strip())

    def job(self, job_id: str) -> "Job":
        return Job(self, job_id)

    def queue(self) -> dict[str, str]:
        """The state of each job that has not ended, by id."""
        rows = self.on("head", "squeue", "--noheader", "--array", "--format=%i %T").splitlines()
        return {row.split()[0]: row.split()[1] for row in rows}

    def wait_until_empty(self, timeout: float = PATIENCE) -> None:
        wait_for(lambda: not self.queue(), "the queue to empty", timeout)

    def processes(self, node: str, name: str = ".+") -> list[int]:
        """The node's processes whose names match, by their ids on this machine. Parents come first."""
        init = int((self.folder / f"{node}.pid").read_text())
        return [pid for pid in descendants(init) if re.fullmatch(name, name_of(pid))]

    def crash(self, node: str, tell_slurm: bool = True) -> None:
        """Ends a node with all that runs on it. Left to itself, Slurm notices after about 25 s."""
        os.kill(int((self.folder / f"{node}.pid").read_text()), signal.SIGKILL)
        if tell_slurm:
            self.on("head", "scontrol", "update", f"nodename={node}", "state=down", "reason=crashed")


@dataclass(frozen=True)
class Job:
    cluster: Cluster
    id: str

    def show(self) -> dict[str, str]:
        """The one-word fields of `scontrol show job`."""
        text = self.cluster.on("head", "scontrol", "show", "job", self.id)
        return dict(re.findall(r"(\S+?)=(\S*)", text))

    @property
    def state(self) -> str:
        return self.show()["JobState"]

    @property
    def output(self) -> str:
        """Standard output and error so far."""
        path = self.cluster.study.folder / f"slurm-{self.id}.out"
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_for_output(self, text: str, timeout: float = PATIENCE) -> None:
        wait_for(lambda: text in self.output or self.state not in LIVE_STATES, repr(text), timeout)
        assert text in self.output, f"job {self.id} ended without {text!r}:\n{self.output}"

    def wait(self, expect: int | None = 0, timeout: float = PATIENCE) -> str:
        """Returns its output. The script must exit with `expect` unless that is None."""
        wait_for(lambda: self.state not in LIVE_STATES, f"job {self.id} to end", timeout)
        ending = self.show()["ExitCode"]
        assert expect is None or ending == f"{expect}:0", f"job {self.id} ended {ending}:\n{self.output}"
        return self.output

    def cancel(self, *flags: str) -> None:
        self.cluster.on("head", "scancel", *flags, self.id)

    def update(self, *settings: str) -> None:
        self.cluster.on("head", "scontrol", "update", f"jobid={self.id}", *settings)

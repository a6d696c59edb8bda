"""The two MPI families, and finding a world's processes."""

import contextlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from .programs import PACKRUN, name_of


@dataclass(frozen=True)
class Mpi:
    packrun: Path
    mpirun: str
    srun_plugin: str
    compiler: str


def find_mpi(family: str) -> Mpi:
    """`openmpi` or `mpich`. Where both are installed, the build has a second packrun for MPICH."""
    version = subprocess.run([PACKRUN, "--version"], capture_output=True, text=True, check=True).stdout
    own = "openmpi" if "Open MPI" in version else "mpich"
    packrun = PACKRUN if family == own else PACKRUN.parent / family / "packrun"
    if not packrun.exists():
        pytest.skip(f"there is no packrun built with {family}")
    mpirun, compiler = (shutil.which(f"{name}.{family}") or name for name in ("mpirun", "mpicc"))
    return Mpi(packrun, mpirun + (" --oversubscribe" if family == "openmpi" else ""),
               "pmix" if family == "openmpi" else "pmi2", compiler)


def ranks_among(pids: list[int]) -> list[int]:
    """In the order of their ranks. A rank is a packrun whose parent is a launcher."""
    ranks = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            if name_of(pid) == "packrun" and re.match("slurmstepd|mpi|orte|prte|hydra", name_of(parent)):
                variables = b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
                numbers = re.findall(rb"\0PMIX?_RANK=(\d+)", variables)
                ranks[int(numbers[0])] = pid
    return [ranks[rank] for rank in sorted(ranks)]

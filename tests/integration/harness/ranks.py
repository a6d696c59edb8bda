"""An MPI program that says where it runs, for tasks of several ranks."""

import subprocess

from .programs import require
from .study import Study

SOURCE = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With an argument, rank 1 fails in that way while the others wait for it. */
int main(int argc, char** argv) {
  const char* fault = argc > 1 ? argv[1] : "";
  const char* number = getenv("PACKRUN_RANK");
  if (!strcmp(fault, "early") && !strcmp(number, "1")) return 4;
  int rank, size, sum;
  char host[256];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 1 && !strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (rank == 1 && !strcmp(fault, "exit")) _exit(0);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  gethostname(host, sizeof host);
  printf("%d of %d, sum %d, on %s\n", rank, size, sum, host);
  return MPI_Finalize();
}
"""

FAMILIES = ("openmpi", "mpich")


def build_programs(study: Study) -> None:
    """Makes `./openmpi` and `./mpich`."""
    source = study.write("sum.c", SOURCE)
    for family in FAMILIES:
        require(f"mpicc.{family}")
        subprocess.run([f"mpicc.{family}", source, "-o", study.folder / family], check=True)


def lines_of_ranks(hosts: list[str]) -> list[str]:
    """What the program prints, sorted, with a rank on each of these."""
    size = len(hosts)
    return sorted(f"{rank} of {size}, sum {sum(range(size))}, on {host}" for rank, host in enumerate(hosts))

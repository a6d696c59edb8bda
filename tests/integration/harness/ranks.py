"""An MPI program that says where it runs, for tasks of several ranks."""

import subprocess

from .programs import require
from .study import Study

SOURCE = r"""
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* Over TCP, MPICH 4.0 can hang if one rank enters MPI_Finalize while another is still in an MPI call.
   So the ranks meet outside MPI: each adds a byte to one file, and waits for the others' bytes. */
static void wait_for_all(unsigned key, int size) {
  char name[32];
  sprintf(name, "finished.%u", key);
  const int file = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (write(file, ".", 1) != 1) abort();
  while (lseek(file, 0, SEEK_END) < size) usleep(1000);
}

/* With an argument, rank 1 fails in that way while the others wait for it. */
int main(int argc, char** argv) {
  const char* fault = argc > 1 ? argv[1] : "";
  const char* number = getenv("PACKRUN_RANK");
  if (!strcmp(fault, "early") && !strcmp(number, "1")) return 4;
  int rank, size;
  char host[256];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 1 && !strcmp(fault, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (rank == 1 && !strcmp(fault, "exit")) _exit(0);
  struct { unsigned rank, key; } own = {rank}, sum;
  getrandom(&own.key, sizeof own.key, 0);
  MPI_Allreduce(&own, &sum, 2, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
  gethostname(host, sizeof host);
  printf("%d of %d, sum %u, on %s\n", rank, size, sum.rank, host);
  wait_for_all(sum.key, size);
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

"""Under the user's own mpirun, on one machine."""

import os
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGUSR1

import h5py
import pytest
from harness import Process, Study, descendants, is_running, wait_for
from harness.ledger import Gate, assert_each_done_once, read_attempts
from harness.mpi import Mpi, find_mpi, ranks_among

TASKS = [f"work/{number}" for number in range(1, 5)]


@pytest.fixture
def gate(study: Study) -> Gate:
    study.workflow("""
        [items.i]
        range = "1-4"
        [steps.work]
        each = "i"
        memory = "20M"
        run = 'echo $$ >> held; exec flock -s gate true'
    """)
    return Gate(study)


def start_as_two_nodes(study: Study, mpi: Mpi) -> Process:
    before = len(study.lines("held"))
    process = study.spawn(*mpi.mpirun.split(), "-n", 2, "packrun", "run", study.file, "--node-cpus=2",
                          env={"PACKRUN_RANKS_AS_NODES": "1"})
    study.wait_for_lines("held", before + 4)
    return process


def test_ranks_on_one_machine_are_one_node_and_tasks_are_not_bound(study: Study, mpi: Mpi) -> None:
    study.workflow("""
        [items.i]
        range = "1-6"
        [steps.look]
        each = "i"
        cpus = 2
        run = '''
        mkdir alone
        env -u OMP_NUM_THREADS nproc >> cores
        env | grep -E '^(OMPI_COMM|PMIX?_|HYDI_)' >> leaked || true
        rmdir alone
        '''
    """)
    binding = ["--bind-to", "core:overload-allowed" if "--oversubscribe" in mpi.mpirun else "core"]
    study.spawn(*mpi.mpirun.split(), *binding, "-n", 3, "packrun", "run", study.file, "--node-cpus=2").wait()
    assert study.lines("cores") == [str(len(os.sched_getaffinity(0)))] * 6
    assert study.lines("leaked") == []


@pytest.mark.parametrize("step, status", [('run = "false"', 1), ('run = "true"\nmemory = 32', 2)])
def test_the_status_and_the_error_come_through_once(study: Study, mpi: Mpi, step: str, status: int) -> None:
    study.workflow(f"[steps.a]\n{step}\n")
    result = study.spawn(*mpi.mpirun.split(), "-n", 3, "packrun", "run", study.file).wait(status)
    assert result.stderr.count("study.toml:3") == (status == 2)


def test_the_other_familys_mpirun_is_refused(study: Study, mpi: Mpi, gate: Gate) -> None:
    other = find_mpi("mpich" if mpi.srun_plugin == "pmix" else "openmpi")
    result = study.spawn(*other.mpirun.split(), "-n", 2, "packrun", "run", study.file).wait(2)
    assert result.stderr.count("MPI sees a world of 1") == 1
    assert not study.state.exists()


def test_signals_and_kills_lose_nothing_and_leave_nothing(study: Study, mpi: Mpi, gate: Gate) -> None:
    ways = ((SIGUSR1, None, 75), (SIGINT, 1, 75), (SIGKILL, 1, None), (SIGKILL, 0, None))
    for number, rank, status in ways:
        process = start_as_two_nodes(study, mpi)
        everything = descendants(process.pid)
        os.kill(process.pid if rank is None else ranks_among(everything)[rank], number)
        # MPICH's mpirun drops its ranks' statuses once it has passed on a signal; see docs/mpi.md.
        process.wait(None if rank is None and mpi.srun_plugin == "pmi2" else status)
        wait_for(lambda: not any(map(is_running, everything)), "every process to end")
        if status is not None:
            with h5py.File(study.state / "checkpoint.h5", "r", locking=False) as file:
                assert set(file["runs/exit_status"]) == {status}
        assert study.counts() == {"pending": 4}
    gate.open()
    start_as_two_nodes(study, mpi).wait()
    assert_each_done_once(study, TASKS)
    assert len({attempt.node for attempt in read_attempts(study)}) == 2


def test_waiting_ranks_sleep(study: Study, mpi: Mpi, gate: Gate) -> None:
    def states(pid: int) -> list[str]:
        threads = Path(f"/proc/{pid}").glob("task/*/stat")
        return [stat.read_text().rpartition(")")[2].split()[0] for stat in threads]

    process = start_as_two_nodes(study, mpi)
    # A thread that spins is runnable at every instant, however loaded the machine is.
    for rank in ranks_among(descendants(process.pid)):
        wait_for(lambda: set(states(rank)) == {"S"}, "every thread of a rank to be asleep")
    gate.open()
    process.wait()

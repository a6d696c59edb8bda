"""The Python package in batch jobs, from the login node of the test cluster. python/tests has the rest."""

import os
import re
import signal
import sys
import textwrap

import pytest
from harness import ROOT, Cluster, Study, wait_for
from harness.ledger import Gate
from harness.memory import add_hog
from harness.pbs import Pbs
from harness.programs import Process, descendants, name_of

PRELUDE = """
    import fcntl, os, pathlib, socket, subprocess, time
    import packrun
    def note(text):
        with open("began", "a") as file:
            file.write(f"{text} {os.getenv('PACKRUN_JOB')}\\n")
        return text
    def gated(text):
        note(text)
        with open("gate") as gate:
            fcntl.flock(gate, fcntl.LOCK_SH)
        return text
    def wait_for(name):
        while not pathlib.Path(name).exists():
            time.sleep(0.02)
    JOB = dict(node_cpus=2, node_memory="600M", time="10m")
    """


@pytest.fixture(autouse=True)
def package(study: Study) -> None:
    study.env["PYTHONPATH"] = str(ROOT / "python")


def write_client(study: Study, text: str) -> None:
    study.write("client.py", textwrap.dedent(PRELUDE) + textwrap.dedent(text))


def start_client(study: Study, cluster: Cluster, text: str) -> Process:
    write_client(study, text)
    return study.spawn(cluster.folder / "bin" / "on", "head", sys.executable, "client.py")


def processes_of(client: Process, name: str) -> list[int]:
    return [pid for pid in descendants(client.pid) if name_of(pid).startswith(name)]


def calls_begun(study: Study) -> list[str]:
    return [line.split()[0] for line in study.lines("began")]


def test_the_notebook_of_a_dask_user(study: Study, cluster: Cluster) -> None:
    output = cluster.on("head", sys.executable, ROOT / "examples" / "dask-user" / "notebook.py")
    assert "#SBATCH --time=" in output and "jobs=2," in output and "1000 standard deviations" in output
    assert re.search(r"^n\d has a load", output, re.MULTILINE)
    cluster.wait_until_empty()
    assert os.listdir(study.folder) == []


def test_two_jobs_share_calls_and_the_end_of_one_costs_only_those_in_hand(study: Study,
                                                                          cluster: Cluster) -> None:
    gate = Gate(study)
    client = start_client(study, cluster, """
        with packrun.Executor(**JOB) as pool:
            early = pool.submit(note, "early")
            print(early.cancel())
            pool.scale(cores=4)
            pool.wait_for_jobs(2)
            print(sum(pool.map(note, range(300))))
            running = [pool.submit(gated, f"g{n}") for n in range(4)]
            while not all(future.running() for future in running):
                time.sleep(0.02)
            print(running[0].cancel(), pool.submit(note, "cancelled").cancel(), flush=True)
            print(*(future.result() for future in running))
        """)
    wait_for(lambda: "False True" in client.stdout or not client.running, "the cancellations")
    assert "False True" in client.stdout, client.stderr
    # A call counts as running while its worker process is still starting.
    jobs = [line.split()[1] for line in study.wait_for_lines("began", 304) if line.startswith("g")]
    assert len(set(jobs)) == 2
    cluster.job(jobs[0]).cancel()
    wait_for(lambda: jobs[0] not in cluster.queue(), "the job to end")
    gate.open()
    assert client.wait().stdout.split("\n") == ["True", "44850", "False True", "g0 g1 g2 g3", ""]
    assert sorted(int(name) for name in calls_begun(study) if name.isdigit()) == list(range(300))
    assert len(calls_begun(study)) == 306
    cluster.wait_until_empty()


def test_a_killed_client_leaves_no_job_and_with_state_repeats_no_call(study: Study, cluster: Cluster) -> None:
    script = """
        with packrun.Executor(state="state", **JOB) as pool:
            print(sum(pool.map(note, range(40))), pool.submit(gated, "last").result())
        """
    gate = Gate(study)
    client = start_client(study, cluster, script)
    study.wait_for_lines("began", 41)
    os.kill(processes_of(client, "python")[0], signal.SIGKILL)
    cluster.wait_until_empty()
    gate.open()
    assert start_client(study, cluster, script).wait().stdout == "780 last\n"
    assert len(study.lines("began")) == 42


def test_jobs_leave_when_the_clients_whole_host_falls_silent(study: Study, cluster: Cluster) -> None:
    study.env["PACKRUN_LEASE"] = "6s"
    gate = Gate(study)
    client = start_client(study, cluster, "packrun.Executor(**JOB).submit(gated, 1).result()")
    study.wait_for_lines("began")
    for pid in processes_of(client, "packrun")[0], processes_of(client, "python")[0]:
        os.kill(pid, signal.SIGKILL)
    client.wait(None)
    cluster.wait_until_empty()
    gate.open()


def test_an_idle_job_leaves_and_another_comes_for_the_next_call(study: Study, cluster: Cluster) -> None:
    client = start_client(study, cluster, """
        with packrun.Executor(idle="2s", **JOB) as pool:
            pool.submit(note, 1).result()
            wait_for("again")
            pool.submit(note, 2).result()
        """)
    study.wait_for_lines("began")
    cluster.wait_until_empty()
    study.write("again", "")
    client.wait()
    assert len({line.split()[1] for line in study.lines("began")}) == 2


def test_adapting_adds_a_job_for_calls_that_wait(study: Study, cluster: Cluster) -> None:
    gate = Gate(study)
    client = start_client(study, cluster, """
        with packrun.Executor(**JOB) as pool:
            pool.adapt(maximum_jobs=2)
            print(sum(pool.map(gated, range(40))))
        """)
    study.wait_for_lines("began", 4)
    gate.open()
    assert client.wait().stdout == "780\n" and len({line.split()[1] for line in study.lines("began")}) == 2


@pytest.mark.parametrize("keywords, named", [("prologue=['echo no such module; exit 1']", "no such module"),
                                             ("queue='nowhere'", "nvalid partition")])
def test_calls_fail_with_the_cause_when_no_job_can_start(study: Study, cluster: Cluster, keywords: str,
                                                         named: str) -> None:
    client = start_client(study, cluster, f"packrun.Executor({keywords}, **JOB).submit(note, 1).result()")
    assert re.search(f"PoolError.*{named}", client.wait(1).stderr, re.DOTALL)
    cluster.wait_until_empty()


def test_a_job_that_cannot_start_is_named_and_an_interrupt_cancels_it(study: Study, cluster: Cluster) -> None:
    client = start_client(study, cluster, """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests that run behind `&` ignore it.
        with packrun.Executor(node_cpus=500, time="5m") as pool:
            pool.submit(note, 1)
        """)
    client.wait_for_stderr("has not started: PartitionConfig")
    os.kill(processes_of(client, "python")[0], signal.SIGINT)
    assert "KeyboardInterrupt" in client.wait(None).stderr
    cluster.wait_until_empty()


def test_with_no_keywords_it_uses_its_job_with_its_gpus_and_within_its_memory(study: Study,
                                                                              cluster: Cluster) -> None:
    add_hog(study)
    write_client(study, """
        def hog(n):
            note(n)
            subprocess.run(["./hog", "take=250", "hold=1"], check=True)
            return n
        with packrun.Executor() as pool:
            print("nodes", pool.run_on_nodes(socket.gethostname))
            print("gpu", pool.options(gpus=1).submit(socket.gethostname).result())
            print("sum", sum(pool.options(memory="30M").map(hog, range(12))))
        """)
    output = cluster.sbatch(f"{sys.executable} client.py", "--nodes=3 --exclusive --mem=700").wait()
    assert "nodes {'n1': 'n1', 'n2': 'n2', 'n3': 'n3'}\n" in output and "gpu n3\n" in output
    assert "sum 66\n" in output and len(study.lines("began")) > 12 and "Exceeded" not in output


def test_under_the_stand_in_for_pbs(study: Study, pbs: Pbs) -> None:
    write_client(
        study, """
        with packrun.Executor(scheduler="pbs", queue="casper", **JOB) as pool:
            print("#PBS -q casper" in pool.job_script(), pool.submit(note, 1).result(),
                  len(pool.run_on_nodes(int)))
        """)
    assert study.spawn(sys.executable, "client.py").wait().stdout == "True 1 1\n"
    pbs.wait_until_empty()

"""`packrun pool` and `packrun exec`, and the real Snakemake through them."""

import json
import os
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from harness import PACKRUN, ROOT, Cluster, Study, is_running, wait_for
from harness.calls import call_counts
from harness.ledger import Gate
from harness.memory import add_hog
from harness.programs import Process, descendants, name_of


def start_pool(study: Study, script: str, *flags: str) -> Process:
    study.write("driver.sh", script)
    return study.spawn(PACKRUN, "pool", *flags, "--", "bash", "driver.sh", env={"GOES": "1"})


def test_a_command_has_its_callers_folder_and_variables_and_gives_its_output_and_status(study: Study) -> None:
    result = start_pool(study, r"""
        mkdir 'sub dir'; cd 'sub dir'; unset GOES; export NEW=$'a\tb\n\\c' CUDA_VISIBLE_DEVICES=7
        packrun exec --cpus 2 -- sh -c 'printf "%s|" "$PWD" "${GOES-unset}" "$NEW" "$1" $OMP_NUM_THREADS \
            "$CUDA_VISIBLE_DEVICES"; echo e >&2; echo >> ran; exit 3' sh "it's \$(touch no)"
        echo $?
        packrun exec seq 300000 | tail -1
        packrun exec no-such-program 2>/dev/null; echo $?
        exit 9
        """, "--node-cpus=2").wait(9)
    assert result.stdout == f"{study.folder}/sub dir|unset|a\tb\n\\c|it's $(touch no)|2||3\n300000\n127\n"
    assert result.stderr == "e\n" and study.lines("sub dir/ran") == [""]
    assert sorted(os.listdir(study.folder)) == ["driver.sh", "sub dir"]


def test_steps_are_named_by_their_commands_and_learn_their_own_budgets(study: Study) -> None:
    add_hog(study)
    result = start_pool(study, """
        for n in 1 2 3 4 5 6; do
            packrun exec --step small true; packrun exec --step large ./hog take=150 hold=0.1
        done
        for step in small large; do packrun exec --step $step printenv PACKRUN_MEMORY_MB; done
        for n in $(seq 130); do packrun exec --step s$n true || exit; done
        """, "--state=kept", "--node-memory=4G").wait()
    small, large = map(int, result.stdout.split())
    assert small < 100 and 150 < large < 600
    steps = json.loads(study.packrun("status", "--state=kept", "--json").stdout)["steps"]
    assert [(step["step"], step["counts"]["done"]) for step in steps[:3]] == [("exec", 5), ("small", 7),
                                                                              ("large", 7)]


def test_a_command_that_outgrows_its_memory_gives_one_output_and_one_status(study: Study) -> None:
    add_hog(study)
    result = start_pool(study, """
        command='echo >> began; echo start; ./hog take=200 hold=1; echo end'
        for n in 1 2 3 4; do { packrun exec --memory 20M sh -c "$command"; echo $?; } > $n & done
        wait
        """, "--node-cpus=4", "--node-memory=600M").wait()
    assert len(study.lines("began")) > 4 and "queued again with" in result.stderr
    assert [study.lines(str(n)) for n in range(1, 5)] == [["start", "end", "0"]] * 4


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_a_command_ends_with_its_caller_and_one_that_waits_never_runs(study: Study, sent: int) -> None:
    gate = Gate(study)
    pool = start_pool(study, """
        packrun exec sh -c 'echo $$ > command; exec sleep 600' & echo $! >> callers
        until [ -e command ]; do sleep 0.01; done
        packrun exec touch never & echo $! >> callers
        flock -s gate packrun exec echo goes on
        """, "--node-cpus=1")
    running, waiting = map(int, study.wait_for_lines("callers", 2))
    # The first is shown as pending too, until its start is on record.
    wait_for(lambda: call_counts(study) >= Counter(running=1, pending=1), "the second to wait")
    os.kill(waiting, sent)
    wait_for(lambda: call_counts(study)["skipped"] == 1, "the second to be withdrawn")
    os.kill(running, sent)
    wait_for(lambda: not is_running(int(study.lines("command")[0])), "the command to end")
    gate.open()
    assert pool.wait().stdout == "goes on\n" and not (study.folder / "never").exists()


def test_its_first_word_is_a_program_and_its_folder_must_exist(study: Study) -> None:
    study.write("bin/time", "#!/bin/sh\necho program\n", executable=True)
    result = start_pool(study, """
        PATH=$PWD/bin:$PATH packrun exec time -f true; packrun exec A=b; echo $?
        mkdir gone; cd gone; rmdir ../gone; packrun exec true; echo $?
        """).wait()
    assert result.stdout == "program\n127\n2\n" and "working folder is gone" in result.stderr


def test_a_caller_that_was_silent_for_a_lease_learns_that_its_command_was_stopped(study: Study) -> None:
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    study.env["PACKRUN_LEASE"] = "5s"
    # The namespace keeps the pool's socket from the caller.
    pool = start_pool(study, """
        unshare --net packrun exec sh -c 'echo $$ > command; exec sleep 600' & echo $! > caller; wait $!
        """)
    command, caller = (int(study.wait_for_lines(name, 1)[0]) for name in ("command", "caller"))
    os.kill(caller, signal.SIGSTOP)
    wait_for(lambda: not is_running(command), "the command to be stopped")
    os.kill(caller, signal.SIGCONT)
    assert "no sign of life" in pool.wait(1).stderr


def test_callers_are_told_when_the_pool_ends_first(study: Study) -> None:
    result = start_pool(study, "packrun exec sleep 600; echo $?; packrun exec true; echo $?",
                        "--time=3s").wait()
    assert result.stdout == "75\n75\n" and "the pool ended before the command did" in result.stderr


def test_mistakes_are_refused_at_once(study: Study) -> None:
    assert "packrun pool --" in study.packrun("exec", "true", expect=2).stderr
    assert "not on the PATH" in study.packrun("pool", "no-such-driver", expect=2).stderr
    assert "needs 9 CPUs" in study.packrun("pool", "--node-cpus=2", "packrun", "exec", "--cpus=9", "true",
                                           expect=1).stderr
    assert "step's name" in study.packrun("pool", "packrun", "exec", "--step=a/b", "true", expect=2).stderr
    assert "--node-cpus" in study.packrun("pool", "--node-cpus=x", "touch", "ran", expect=2).stderr
    assert os.listdir(study.folder) == []


def test_waiting_callers_sleep(study: Study) -> None:
    gate = Gate(study)
    pool = start_pool(study, "for n in $(seq 200); do packrun exec flock -s gate echo out & done; wait")
    wait_for(lambda: call_counts(study).total() == 200, "all to wait")

    def all_callers() -> list[int] | None:
        """One that is just becoming a shell has no command line."""
        found = [pid for pid in descendants(pool.pid)
                 if b"\0exec\0flock" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        return found if len(found) >= 200 else None

    callers = wait_for(all_callers, "each caller to be seen")

    def switches() -> list[str]:
        return [
            Path(f"/proc/{pid}/status").read_text().partition("voluntary_ctxt_switches")[2] for pid in callers
        ]

    journal = next(study.folder.glob(".packrun-*/journals/*"))

    def stay_asleep_for_two_heartbeats() -> bool:
        before = switches()
        for _ in range(2):
            size = journal.stat().st_size
            wait_for(lambda: journal.stat().st_size > size, "a heartbeat")
        return switches() == before

    wait_for(stay_asleep_for_two_heartbeats, "the callers to sleep")
    assert len(callers) == 200 and {name_of(pid) for pid in callers} == {"sh"}
    gate.open()
    assert pool.wait().stdout == "out\n" * 200


def test_a_pool_is_open_to_its_owner_alone(study: Study) -> None:
    if os.geteuid() != 0:
        pytest.skip("being another user needs root")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's folders are closed to other users.
        os.chmod(name, 0o777)
        shutil.copy(PACKRUN, name)
        result = start_pool(study, f"""
            cd {name}
            SECRET=swordfish packrun exec true
            setpriv --reuid=nobody --regid=nogroup --clear-groups ./packrun exec touch ran; echo $?
            SECRET=swordfish packrun exec sh -c 'grep -rl sword"fish" state | grep -v ^state/calls/'
            stat -c %a state/calls
            """, f"--state={name}/state").wait()
        assert result.stdout == "2\n700\n" and "its owner alone" in result.stderr
        assert not Path(name, "ran").exists()
        assert not [
            path for path in Path(name, "state").rglob("*")
            if path.is_file() and b"swordfish" in path.read_bytes()
        ]


def test_a_caller_on_another_node_works_through_files_and_outlasts_a_relaunch(study: Study,
                                                                              cluster: Cluster) -> None:
    gate = Gate(study)
    study.write("driver.sh", """
        packrun exec sh -c 'echo >> began; flock -s gate echo near' > near &
        srun --overlap --mem=0 -N1 -n1 -w n2 packrun exec sh -c 'echo >> began; flock -s gate seq 9000' > far
        wait
        """)
    job = cluster.sbatch("packrun pool -- bash driver.sh", "--nodes=2 --ntasks-per-node=2 --mem=500")
    study.wait_for_lines("began", 2)
    os.kill(next(pid for pid in cluster.processes("n1", "srun")
                 if b"--launched" in Path(f"/proc/{pid}/cmdline").read_bytes()), signal.SIGKILL)
    study.wait_for_lines("began", 4)
    gate.open()
    job.wait()
    assert study.lines("near") == ["near"] and len(study.lines("far")) == 9000


SNAKEFILE = """
    rule all:
        input: expand("small/{n}", n=range(188)), expand("large/{n}", n=range(12))
    rule small:
        output: "small/{n}"
        resources: mem_mb=10
        shell: "hostname > {output}"
    rule large:
        output: "large/{n}"
        resources: mem_mb=10
        priority: 1
        shell: "./hog take=400 hold=2; hostname > {output}"
    """


@pytest.mark.timeout(900)
def test_snakemake_runs_on_all_nodes_with_rules_that_understate_their_memory(study: Study,
                                                                             cluster: Cluster) -> None:
    add_hog(study)
    study.write("Snakefile", SNAKEFILE)
    manual = (ROOT / "docs" / "snakemake.md").read_text()
    line = manual.split("```bash\n")[1].split("```")[0].split("\n", 2)[2]
    line = line.replace("-j 500", "-j 24").replace("--step", "--memory {resources.mem_mb}M --step")
    job = cluster.sbatch(line, "--nodes=3 --exclusive --mem=1200")
    output = job.wait(timeout=800)
    assert "201 of 201 steps (100%) done" in output
    assert "queued again with" in output and "Exceeded" not in output
    assert {path.read_text() for path in study.folder.glob("[sl]*[le]/[0-9]*")} == {"n1\n", "n2\n", "n3\n"}


def test_a_command_has_the_umask_of_its_caller(study: Study) -> None:
    study.packrun("pool", "--", "sh", "-c", "umask 077; packrun exec -- touch secret")
    assert (study.folder / "secret").stat().st_mode & 0o777 == 0o600


def test_what_the_driver_takes_later_is_not_free_for_commands(study: Study, cluster: Cluster) -> None:
    add_hog(study)
    study.write("driver.sh", """
        packrun exec -- true
        ./hog take=450 hold=600 & driver=$!
        until [ "$(ps -o rss= $driver)" -gt 450000 ]; do sleep .1; done
        for n in 1 2; do
            packrun exec --memory 10M -- ./hog take=300 hold=4 && echo $n >> ended & callers+=($!)
        done
        wait "${callers[@]}"; kill $driver""")
    output = cluster.sbatch("packrun pool -- bash driver.sh", "--nodes=1 --exclusive --mem=1000").wait()
    assert "Exceeded" not in output and sorted(study.lines("ended")) == ["1", "2"]


def test_a_snakemake_job_that_is_stopped_does_not_keep_its_half_written_output(study: Study) -> None:
    add_hog(study)
    study.write("Snakefile", """
        rule all:
            input: "made.1", "made.2"
        rule grow:
            output: "made.{n}"
            shell: "echo half > {output}; echo >> began; until [ $(wc -l < began) -gt 1 ]; do sleep .1; done;"
                   "./hog take=500 hold=3; echo whole > {output}"
        """)
    result = study.packrun("pool", "--node-cpus=2", "--node-memory=1200M", "--", "snakemake", "-j2",
                           "--cluster-sync", "packrun exec --memory 300M --")
    assert "queued again with" in result.stderr
    assert study.lines("made.1") + study.lines("made.2") == ["whole"] * 2

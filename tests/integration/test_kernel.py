"""The memory promise on a real kernel: its cgroups, OOM killer, tmpfs, page cache and hidepid."""

import json

import pytest
from harness.memory import MIB
from harness.vm import VM_TIMEOUT, run_in_vm

pytestmark = VM_TIMEOUT

CGROUPS = pytest.mark.parametrize("cgroup", [1, 2], ids=["v1", "v2"])

# hold MIB FILE: takes that much memory, makes the file, and waits for a line from the FIFO `resumed`.
HOLD = """
    #!/bin/sh
    dd if=/dev/zero bs=$1M count=1 status=none | { head -c 1 >/dev/null; touch $2; read -r _ < resumed; }
"""

# scan.py MIB PASSES FILE...
SCAN = """
    import mmap, sys
    held = bytearray(b"x") * (int(sys.argv[1]) << 20)
    for name in sys.argv[3:]:
        with open(name, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            for _ in range(int(sys.argv[2])):
                pages[::4096]
"""


def in_job(study, cgroup, script, tests_guard=True):
    """Runs the script in a copy of the study, with a job of 256M. `run NAME` runs NAME.toml in that job."""
    return run_in_vm(study, """
        enter "$HERE"; new_job 256
        save() { packrun tasks $1.toml --json > "$HERE/$1.json"; cp $1.log "$HERE"; cat $1.log; }
        run() { (in_job packrun run $1.toml "${@:2}") 2> $1.log || echo "exit $?" >> $1.log; save $1; }
    """ + script, cgroup_v1=cgroup == 1, in_turn=not tests_guard)


def tasks(study, name):
    return {task["task"]: task for task in json.loads((study.folder / f"{name}.json").read_text())}


def log(study, name):
    return (study.folder / f"{name}.log").read_text()


@CGROUPS
def test_a_task_that_loses_a_process_to_the_kernel_runs_again_with_more(study, cgroup):
    take = "dd if=/dev/zero of=/dev/null bs=150M count=1 status=none"
    commands = {"goes_on": f"{{ echo half; {take} && echo whole; }} | cat > goes_on",
                "hangs": f"if {take}; then echo whole > hangs; else sleep 600; fi",
                "fails": f"echo {take} | xargs env && echo whole > fails"}
    study.write("hold", HOLD, executable=True)
    for name, command in commands.items():
        study.write(f"{name}.sh", command)
        study.write(f"{name}.toml", f"""
            [steps.other]
            memory = "110M"
            run = '[ -e go ] || ./hold 100 held || true'
            [steps.big]
            memory = "50M"
            resumable = true
            outputs = "{name}"
            run = '''echo ${{PACKRUN_RESUME:-0}} >> resumes
                touch waits; until [ -e go ]; do sleep 1; done; sh {name}.sh'''
        """)
    # The guard is made late on purpose: packrun stands still until the kernel has killed.
    output = in_job(study, cgroup, f"""
        mkfifo -m 666 resumed
        killed() {{ (($(oom_kills) > 0)); }}
        for name in {" ".join(commands)}; do
            rm -f go held waits; new_job 256
            in_job packrun run $name.toml 2> $name.log &
            await test -e held -a -e waits; kill -STOP $!; touch go; await killed; kill -CONT $!
            until ! kill -0 $! 2> /dev/null; do echo 1<> resumed; sleep 0.5; done
            wait $! || echo "exit $?" >> $name.log
            save $name; cp $name resumes "$HERE"
        done
        packrun why goes_on.toml big
    """, tests_guard=False)
    for name in commands:
        big = tasks(study, name)["big"]
        assert big["state"] == tasks(study, name)["other"]["state"] == "done", output
        assert study.lines(name)[-1] == "whole" and big["attempts"] >= 2
        assert "the kernel killed 1 process" in log(study, name) and "OUT_OF_MEMORY" in log(study, name)
    # What a task saved after it had lost a process may be wrong.
    assert set(study.lines("resumes")) == {"0"}
    why = output.rsplit("big", 1)[-1]
    assert "killed by the kernel" in why and "OUT_OF_MEMORY" in why, output


@CGROUPS
def test_files_in_memory_count_and_are_removed_after_a_stop(study, cgroup):
    def workflow(name, run, more=""):
        study.write(f"{name}.toml", f"items.i.range = '1-4'\n[steps.s]\neach = 'i'\n{more}\nrun = '{run}'")

    fill = "dd if=/dev/zero bs=1M count=90 status=none of="
    workflow("untidy", f"d=$(mktemp -d /dev/shm/t.XXXX); {fill}$d/f; sleep 3; rm -r $d")
    workflow("scratch", f"{fill}$PACKRUN_SCRATCH/f; sleep 3", "scratch = true")
    study.write("leaks.toml", f"""
        [steps.leak]
        run = '{fill}/dev/shm/leaked; sleep 2'
        [steps.large]
        after = "leak"
        memory = "200M"
        run = 'dd if=/dev/zero of=/dev/null bs=180M count=1'
        [steps.small]
        after = "leak"
        memory = "20M"
        run = 'true'
    """)
    output = in_job(study, cgroup, """
        run untidy; run scratch --scratch-dir /dev/shm; ls /dev/shm > "$HERE/left"
        run leaks; packrun why leaks.toml leak; ls /dev/shm >> "$HERE/left"
    """)
    for name in ("untidy", "scratch"):
        for task in tasks(study, name).values():
            assert task["state"] == "done" and 90 * MIB < task["peak_memory"] < 120 * MIB, output
    assert study.lines("left") == ["leaked"]
    assert {name: task["state"] for name, task in tasks(study, "leaks").items()} == {
        "leak": "done", "small": "done", "large": "pending"}, output
    assert "belongs to no task" in log(study, "leaks") and "/dev/shm/leaked" in output


@pytest.mark.parametrize("cgroup", [2])
def test_fewer_tasks_run_when_their_mapped_index_thrashes_but_not_when_they_stream(study, cgroup):
    study.write("scan.py", SCAN)
    for name, count, memory, arguments in [("index", 4, 60, "35 8 index"), ("stream", 2, 40, "10 1 part?")]:
        study.write(f"{name}.toml", f"""
            [items.i]
            range = "1-{count}"
            [steps.s]
            each = "i"
            memory = "{memory}M"
            run = '/usr/bin/python3 -S scan.py {arguments}'
        """)
    output = in_job(study, cgroup, """
        for f in index part{1..3}; do dd if=/dev/zero of=$f bs=1M count=140 oflag=direct status=none; done
        run index; sed -n 's/^workingset_refault_file //p' $job/memory.stat > "$HERE/refaults"
        run stream
    """)
    assert {task["state"] for name in ("index", "stream") for task in tasks(study, name).values()} == {"done"}
    assert "thrashing: 140M of mapped files" in log(study, "index"), output
    # Unchecked, each of the 32 passes reads the index again.
    assert int(study.lines("refaults")[0]) * 4096 < 4 * 140 * MIB
    assert "thrashing" not in log(study, "stream")
    assert all(task["attempts"] == 1 for task in tasks(study, "stream").values())


@pytest.mark.parametrize("cgroup", [2])
def test_a_hidden_process_does_not_hide_its_children_and_a_fatal_kill_is_warned_of(study, cgroup):
    study.write("hidden.toml", """
        [steps.s]
        max_memory = "60M"
        run = '''./hidden 600 ./hidden 600 sh -c '
            ls /proc/$PPID; echo $? > seen; echo $$ > pid; exec dd if=/dev/zero of=/dev/null bs=100M' '''
    """)
    # As Apptainer's starter does, this setuid copy of `timeout` stays as the parent of the user's program.
    output = in_job(study, cgroup, """
        mount -o remount,hidepid=2 /proc; echo 1 > $job/memory.oom.group
        install -m 2755 /usr/bin/timeout hidden
        run hidden; cp seen "$HERE"; [ ! -e /proc/$(cat pid) ]
    """)
    assert study.lines("seen") != ["0"]
    assert "past its max_memory of 60M" in tasks(study, "hidden")["s"]["reason"], output
    assert "would end the whole job, because of memory.oom.group" in log(study, "hidden")


@pytest.mark.parametrize("cgroup", [1])
def test_a_job_under_slurm_with_constrained_memory_completes_after_a_burst(study, cgroup):
    study.workflow("""
        [items.i]
        range = "1-4"
        [steps.s]
        each = "i"
        memory = "60M"
        run = 'dd if=/dev/zero bs=200M count=1 status=none | { sleep 3; wc -c; } > $i.out'
    """)
    output = in_job(study, cgroup, """
        slurm_up
        setpriv --reuid 65534 --regid 65534 --clear-groups \\
            sbatch --wait -c 4 --mem 512M -o study.log \\
            --wrap 'cat /proc/self/cgroup; exec packrun run study.toml' || :
        save study; cat ./*.out > "$HERE/sizes"; scontrol show job 1
    """)
    assert "JobState=COMPLETED" in output and ":memory:/slurm_vm/uid_65534/job_1/" in output, output
    assert study.lines("sizes") == [str(200 * MIB)] * 4
    assert sum(task["attempts"] for task in tasks(study, "study").values()) > 4

"""Every message in docs/troubleshooting.md is provoked, and is printed as the page quotes it.

A message that takes long to provoke is checked by the test that already does so, with `assert_documented`.
"""

import ast
import glob
import os
import re
import resource
import signal
from pathlib import Path

import pytest
from harness import PACKRUN, Study, descendants, is_running, require, wait_for
from harness.jobs import submit
from harness.ledger import Gate
from harness.memory import add_hog
from harness.messages import PAGE, assert_documented, is_printed, quoted_messages
from harness.mpi import find_mpi

STEP = "[steps.work]\n"
TRUE = STEP + "run = 'true'\n"
THREE = "[items.i]\nrange = '1-3'\n" + STEP + "each = 'i'\n"
WAITS = STEP + "run = 'echo >> began; flock -s gate true'\n"

# For each heading that one run provokes: the workflow, the flags and the exit status.
RUNS = {
    "Text without quotes": (STEP + "run = echo hello", "", 2),
    "Unknown key": (TRUE + "memroy = '1G'", "", 2),
    "Size without a unit": (TRUE + "memory = 32", "", 2),
    "No items": ("[items.i]\nglob = 'data/*'\n" + TRUE + "each = 'i'", "", 2),
    "Unset variable in a path": (TRUE + "outputs = 'out/$subject'", "", 2),
    "One output for all tasks": (THREE + "run = 'touch out'\noutputs = 'out'", "", 0),
    "Missing input": (TRUE + "inputs = 'absent'", "", 0),
    "Setup failed": ("setup = 'no-such-conda activate'\n" + TRUE, "", 2),
    "Command failed": (STEP + "run = 'echo a | grep b'", "", 1),
    "Command not found": (STEP + "run = 'no-such-program'", "", 1),
    "Command not executable": (STEP + "run = './study.toml'", "", 1),
    "Crash": ("""
        [steps]
        itself.run = 'ulimit -c 0; kill -SEGV $$'
        child.run = '''ulimit -c 0; sh -c 'kill -SEGV $$'; true'''
    """, "", 1),
    "Broken pipe": (STEP + "run = 'yes | head -1'", "", 1),
    "Timeout": (STEP + "run = 'sleep 600'\ntimeout = '0.2s'", "", 1),
    "Missing output": (TRUE + "outputs = 'out'", "", 1),
    # packrun stops what a command leaves behind, and continues it on finding that it writes an output.
    "Output cut off": ("""
        [steps.work]
        outputs = "out"
        run = '(trap "exit 3" CONT; while :; do echo; sleep 0.05; done) > out & until [ -s out ]; do :; done'
    """, "", 1),
    "Too many failures": ("max_failures = 1\n" + THREE + "run = 'false'", "--node-cpus 1", 1),
    "Larger than any node": (TRUE + "memory = '16G'\n[steps.wide]\nrun = 'true'\ncpus = 8",
                             "--node-memory 16G --node-cpus 4", 1),
    "No GPU": (TRUE + "gpus = 1", "--node-gpus 0", 1),
    "Stopped for memory": ("""
        [steps]
        steady = { run = "./hog take=200 say=holding await=stopped", memory = "250M" }
        growing = { run = "./hog await=holding take=350", finally = "touch stopped", memory = "50M" }
    """, "--node-memory 500M --node-cpus 2", 0),
    "Out of memory on the largest node": (STEP + "run = './hog take=1000 hold=600'", "--node-memory 400M", 1),
    "Past max_memory": (STEP + "run = './hog take=100'\nmax_memory = '50M'", "", 1),
    "Time is up": (STEP + "run = 'sleep 600'\nresumable = true", "--time 3s", 75),
    "Tasks longer than the job": (TRUE + "time = '2h'", "--time 1h", 75),
    "State folder is gone": (STEP + "run = 'mv study.packrun moved; sleep 600'", "", 74),
}


def headings_checked_in(file: Path) -> set[str]:
    """Those that its tests pass to `assert_documented`."""
    tests = [node for node in ast.parse(file.read_text()).body
             if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")]
    return {node.args[0].value for test in tests for node in ast.walk(test)
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "assert_documented"
            and isinstance(node.args[0], ast.Constant)}


def test_some_test_provokes_each_message_on_the_page():
    checked = set(RUNS).union(*map(headings_checked_in, Path(__file__).parent.glob("test_*.py")))
    assert set(quoted_messages()) == checked
    assert sorted(re.findall(r"^### (.*)", PAGE.read_text(), re.MULTILINE)) == sorted(checked)


def test_a_quote_must_be_whole_lines():
    output = "2030-01-02 03:04:05 error: a failed (twice)\n  fix: mend it\n"
    assert is_printed("error: <task> failed (twice)\n  fix: mend it", output)
    for wrong in ("error: <task> failed", "a failed (twice)", "error: <all> it", "error: <all>\n  fix: wait"):
        assert not is_printed(wrong, output)


def test_the_commands_to_start_with_run(study):
    study.workflow("[items.s]\nlist = ['sub-01']\n[steps.segment]\neach = 's'\nrun = 'echo segmented'")
    study.run()
    commands = re.findall(r"^```bash\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)[0]
    assert "segmented" in study.spawn("bash", "-e", "-c", commands).wait().stdout


@pytest.mark.parametrize("heading", RUNS)
def test_one_run_prints(study, heading):
    workflow, flags, status = RUNS[heading]
    add_hog(study)
    study.workflow(workflow)
    assert_documented(heading, study.run(*flags.split(), expect=status).stderr)


def test_a_table_with_an_id_twice(study):
    study.write("lanes.csv", "id,lane\na,1\na,2\n")
    study.workflow("[items.i]\ntable = 'lanes.csv'\n" + TRUE + "each = 'i'")
    assert_documented("Repeated id", study.run(expect=2).stderr)


def test_submitting_after_an_edit(study, pbs):
    study.workflow("[job]\ntime = '1h'\n" + THREE + "run = 'true'")
    study.run()
    study.workflow("[job]\ntime = '1h'\n" + THREE + "run = 'echo'")
    assert_documented("Submit refuses an edit", submit(study, expect=2).stderr)


def test_submitting_with_no_scheduler(study):
    study.workflow(TRUE)
    study.env["PATH"] = str(study.folder)
    assert_documented("No scheduler", submit(study, expect=2).stderr)


@pytest.mark.parametrize("scheduler, command", [("slurm", "Slurm: sbatch"), ("pbs", "PBS: qsub")])
def test_naming_a_scheduler_that_is_not_installed(study, scheduler, command):
    study.workflow("[job]\ntime = '1h'\n" + TRUE)
    study.env["PATH"] = str(study.folder)
    for words in ["submit", study.file], ["doctor"]:
        said = study.packrun(*words, "--scheduler", scheduler, expect=2).stderr
        assert_documented("Scheduler not on the PATH", said)
        assert f"{command} is not" in said and "refused" not in said
    assert not (study.folder / "study.packrun").exists()
    assert study.packrun("script", study.file, "--scheduler", scheduler).stdout.startswith("#!")


@pytest.mark.parametrize("command", ["submit", "run"])
def test_asking_for_a_dry_run(study, command):
    study.workflow(TRUE)
    study.env["PATH"] = str(study.folder)
    for flag in "--dry-run", "--dryrun":
        said = study.packrun(command, study.file, flag, expect=2).stderr
        assert "fix: `packrun check` says what would run" in said and "--rerun" not in said
    assert "did you mean `--rerun`?" in study.packrun(command, study.file, "--re-run", expect=2).stderr


def test_scripts_with_windows_line_endings(study):
    scripts = {"direct": "#!/bin/bash", "env": "#!/usr/bin/env bash", "flag": "#!/bin/bash -e",
               "blank": "\r\nfalse", "loop": "for i in 1; do\r\n:\r\ndone"}
    for name, start in scripts.items():
        study.write(name, start + "\r\nfalse\r\n", executable=True)
    study.workflow("[steps]\nother.run = 'no-such-program'\n"
                   + "".join(f"{name}.run = './{name}'\n" for name in scripts))
    said = study.run(expect=1).stderr
    assert_documented("Windows line endings", said)
    assert set(re.findall(r"error: (\w+) failed on .*Windows line ending", said)) == set(scripts)


def test_the_master_runs_out_of_memory(study):
    study.workflow(WAITS + """
[items.a]
range = "1-10000"
[items.b]
after = "work"
range = "1-10000"
[steps.many]
each = ["a", "b"]
run = "true"
""")
    gate, run = Gate(study), study.start()
    study.wait_for_lines("began")
    held = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())[1]) << 10
    resource.prlimit(run.pid, resource.RLIMIT_DATA, (held + (32 << 20),) * 2)
    gate.open()
    assert_documented("packrun is out of memory", run.wait(75).stderr)


def test_submitting_to_a_queue_that_does_not_exist(study, pbs):
    study.workflow("[job]\nscheduler = 'pbs'\nqueue = 'absent'\ntime = '1h'\n" + TRUE)
    assert_documented("Job refused", submit(study, expect=2).stderr)


def test_the_mpirun_of_another_mpi(study):
    study.workflow(TRUE)
    other = "mpich" if "Open MPI" in study.packrun("--version").stdout else "openmpi"
    require(f"mpirun.{other}")
    mpirun = [f"mpirun.{other}", *["--oversubscribe"] * (other == "openmpi")]
    run = study.spawn(*mpirun, "-n", 2, PACKRUN, "run", study.file)
    assert_documented("Wrong launcher", run.wait(2).stderr)


def test_a_rank_that_sends_nothing(study):
    library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not library:
        pytest.skip("it needs the package faketime")
    mpi = find_mpi("openmpi")
    study.workflow(TRUE)
    study.write("mute.c", "#include <mpi.h>\n#include <unistd.h>\nint main() { MPI_Init(0, 0); pause(); }")
    study.spawn(mpi.compiler, "mute.c", "-o", "mute").wait()
    # The master waits two minutes, so its own clock runs fast.
    fast = ["env", f"LD_PRELOAD={library[0]}", "FAKETIME=+0 x40", "FAKETIME_DISABLE_SHM=1"]
    run = study.spawn(*mpi.mpirun.split(), "-n", 1, *fast, mpi.packrun, "run", study.file,
                      ":", "-n", 1, "./mute")
    run.wait_for_stderr("fix:")
    ranks = descendants(run.pid)
    run.signal(signal.SIGTERM)  # Under the fast clock the master does not end by itself.
    said = run.wait(None).stderr
    wait_for(lambda: not any(map(is_running, ranks)), "all its processes to end")
    for pid in ranks:
        for leftover in glob.glob(f"/dev/shm/*faketime_*_{pid}"):
            os.unlink(leftover)
    assert_documented("Ranks cannot reach each other", said)


def test_an_edited_workflow_beside_a_live_run(study):
    study.workflow(WAITS)
    gate, run = Gate(study), study.start()
    study.wait_for_count("running")
    study.workflow(TRUE)
    assert_documented("Another version is running", study.run(expect=2).stderr)
    gate.open()
    run.wait()


def test_two_studies_with_one_state_folder(study):
    study.workflow(TRUE)
    study.run()
    other = Study(study.folder.with_name("other"))
    other.workflow(TRUE)
    assert_documented("State folder of another study", other.run("--state", study.state, expect=2).stderr)


def test_a_stop_signal(study):
    study.workflow(WAITS)
    gate, run = Gate(study), study.start()
    study.wait_for_lines("began")
    run.signal(signal.SIGTERM)
    assert_documented("Stopped by a signal", run.wait(75).stderr)
    gate.open()


def test_two_jobs_that_finish_no_task(study, pbs):
    study.workflow("[job]\nscheduler = 'pbs'\ntime = '1h'\n" + WAITS)
    gate = Gate(study)
    submit(study)
    for place in range(2):
        study.wait_for_lines("began", place + 1)
        pbs.ran()[place].signal(signal.SIGTERM)
    pbs.wait_until_empty()
    assert_documented("Jobs make no progress", pbs.ran()[1].output)
    gate.open()


def test_no_room_for_the_state(study):
    study.workflow(TRUE)
    # The limit would also hold for the file that takes the output, so that goes through a pipe.
    script = f"set -o pipefail; (ulimit -f 0; packrun run {study.file}) 2>&1 | cat"
    assert_documented("State folder is full", study.spawn("bash", "-c", script).wait(74).stdout)


def test_a_workflow_in_a_read_only_folder(study):
    study.workflow(TRUE)
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    study.folder.chmod(0o555)
    said = study.spawn(*as_anyone, PACKRUN, "run", study.file).wait(74).stderr
    study.folder.chmod(0o755)
    assert_documented("State folder is not writable", said)


@pytest.mark.parametrize("state", ["study.toml", "study.toml/x", "/proc/x"])
def test_a_state_folder_that_cannot_exist(study, state):
    study.workflow(TRUE)
    assert_documented("State folder cannot be made", study.run("--state", state, expect=74).stderr)
    said = study.packrun("map", "--state", state + "/y", "true", ":::", "a", expect=2).stderr
    assert "fix: name another state folder" in said


def test_an_edited_command(study):
    study.workflow(THREE + "run = 'true'")
    study.run()
    study.workflow(THREE + "run = 'echo'")
    assert_documented("Done tasks run again", study.run().stderr)


def test_an_edited_setup(study):
    study.workflow(THREE + "run = 'true'")
    study.run()
    study.workflow("setup = 'true'\n" + THREE + "run = 'true'")
    assert_documented("Tasks in doubt", study.run().stderr)

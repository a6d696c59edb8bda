"""Short tasks' files: outputs are synced while the next tasks run, and shared inputs are seldom examined."""

import re
import time

import pytest
from harness import PACKRUN, Study, require, wait_for

TASKS = 300


def test_a_sync_that_fails_late_fails_that_task_alone(study: Study) -> None:
    require("strace")
    study.workflow(f"""
        [items.i]
        range = "1-{TASKS}"
        [steps.make]
        each = "i"
        persistent = true
        run = '''
        while read -r task; do
          [[ $task =~ \\"i\\":\\ *\\"([0-9]+) ]]
          echo made > "out/${{BASH_REMATCH[1]}}"
          echo ok >&3
        done'''
        outputs = "out/$i"
        [steps.gather]
        after = "make"
        run = "true"
        """)
    # The error comes long after the task would have counted as done, if nothing waited for its sync.
    fault = ("-P", study.folder / "out/100", "-e", "inject=fsync:error=EDQUOT:delay_enter=2s")
    study.spawn("strace", "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-e", "trace=fsync", *fault,
                PACKRUN, "run", study.file, "--node-cpus", 1).wait(1)
    assert study.counts() == {"done": TASKS - 1, "failed": 1, "blocked": 1}
    assert re.search("cannot save its output .*out/100: .*quota", study.tasks()["make/100"]["reason"])
    study.run()
    assert study.counts() == {"done": TASKS + 1}


@pytest.mark.parametrize("error, status", [("EIO", 1), ("EMFILE", 0)])
def test_an_output_that_cannot_be_opened_is_not_taken_for_synced(study: Study, error: str,
                                                                 status: int) -> None:
    require("strace")
    study.workflow("[steps.make]\nrun = 'echo made > new; mv new out'\noutputs = 'out'")
    # With -P, strace does not show sync(), which names no path.
    library = study.library("sync", f"""
        #include <fcntl.h>
        void sync(void) {{ creat("{study.folder}/synced", 0600); }}
    """)
    fault = ("-e", "trace=openat", "-e", f"inject=openat:error={error}", "-P", study.folder / "out")
    study.spawn("strace", "-f", "-qq", "-o", "trace", "-E", f"LD_PRELOAD={library}", *fault,
                PACKRUN, "run", study.file).wait(status)
    assert (study.folder / "synced").exists() == (error == "EMFILE")
    assert ("cannot save its output" in (study.tasks()["make"]["reason"] or "")) == (error == "EIO")


def test_a_large_folder_that_tasks_share_is_not_walked_for_each_and_its_change_is_still_seen(study):
    require("strace")
    for number in range(300):
        study.write(f"atlas/{number}", "")
    study.workflow("""
        items.i.range = "1-200"
        [steps.a]
        each = "i"
        inputs = "atlas"
        run = 'echo >> ran'
    """)
    # A file that has just been written is read again, since its time proves nothing.
    written = (study.folder / "atlas/299").stat().st_ctime
    wait_for(lambda: time.time() > written + 0.1, "the files to age")
    study.spawn("strace", "-f", "--seccomp-bpf", "-qq", "-o", "trace", "-e", "trace=%%stat", PACKRUN, "run",
                study.file, "--node-cpus=2").wait()
    assert sum('atlas/7"' in line for line in study.lines("trace")) < 50
    study.write("atlas/7", "changed")
    study.run()
    assert len(study.lines("ran")) == 400

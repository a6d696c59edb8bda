"""Short tasks' outputs are synced while the next tasks run."""

import re
import shutil

import pytest
from harness import PACKRUN, Study

TASKS = 300


def test_a_sync_that_fails_late_fails_that_task_alone(study: Study) -> None:
    if not shutil.which("strace"):
        pytest.skip("needs strace")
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

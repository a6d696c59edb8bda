"""SIGKILL at any instant."""

import signal
import sys

from harness import PACKRUN, ROOT


def test_fifty_random_kills_lose_and_repeat_nothing_that_was_saved(study):
    result = study.spawn(sys.executable, ROOT / "bench" / "kills.py", "--quick", "--packrun", PACKRUN).wait(
        timeout=600)
    print(result.stdout)
    assert "half written | 50 |" in result.stdout


def test_a_killed_run_needs_no_unlocking_and_repeats_only_what_was_running(study):
    study.workflow("""
        [items.i]
        range = "1-4"
        [steps.work]
        each = "i"
        run = 'echo "$i" >> ran; while [ "$i" = 4 ] && [ ! -e go ]; do sleep 0.05; done'
    """)
    run = study.start()
    study.wait_for_count("done", 3)
    study.wait_for_count("running")
    run.signal(signal.SIGKILL)
    run.wait(-signal.SIGKILL)
    assert study.counts() == {"done": 3, "pending": 1}

    study.write("go", "")
    assert "died; taking over" in study.run().stderr
    assert sorted(study.lines("ran")) == ["1", "2", "3", "4", "4"]
    assert study.tasks()["work/4"]["attempts"] == 2


def test_a_stale_task_that_a_killed_run_may_have_touched_stays_stale(study):
    text = """
        [steps.work]
        run = 'echo %s > out; while [ -e hold ]; do sleep 0.05; done'
        [steps.early]
        run = 'true'
    """
    study.workflow(text % "old")
    study.run()
    study.workflow(text % "new")
    study.write("hold", "")
    run = study.start()
    study.wait_for_count("running")
    run.signal(signal.SIGKILL)
    run.wait(-signal.SIGKILL)

    (study.folder / "hold").unlink()
    study.workflow(text % "old")
    study.run()
    assert study.lines("out") == ["old"]

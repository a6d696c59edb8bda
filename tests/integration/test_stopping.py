"""Time limits and signals on one machine."""

import os
import signal

import pytest
from harness import PACKRUN, descendants, is_running

FOREVER = "while :; do sleep 0.05; done"


def test_with_30s_left_a_60s_task_waits_and_a_5s_task_starts(study):
    study.workflow("""
        [items.t]
        list = ["60s", "5s", "10m"]
        [steps.work]
        each = "t"
        time = "$t"
        run = 'echo "$t" >> ran'
    """)
    said = study.run("--time", "30s", expect=75).stderr
    assert study.lines("ran") == ["5s"]
    assert "only tasks longer than a whole job remain" in said and "time limit of 13m" in said
    study.run("--time", "13m")


def test_a_two_minute_job_is_not_all_margin(study):
    study.workflow("[steps.work]\ntime = '100s'\nrun = 'true'")
    study.run("--time", "2m")


def test_a_task_that_outlasts_the_job_is_stopped_and_then_known_to_be_too_long(study):
    study.workflow(f"[steps.work]\nrun = 'echo start >> ran; {FOREVER}'")
    study.run("--time", "6s", expect=75)
    assert study.counts() == {"pending": 1}
    assert "longer than a whole job" in study.run("--time", "3s", expect=75).stderr
    assert study.lines("ran") == ["start"]


def test_a_resumable_task_is_warned_saves_itself_and_goes_on_in_the_next_job(study):
    study.write("train.sh", f"""
        echo "resume=${{PACKRUN_RESUME:-}}" >> ran
        [ ! -e saved ] || exit 0
        trap 'touch saved; exit 0' USR2
        {FOREVER}
    """)
    study.workflow("""
        [steps.train]
        run = "bash train.sh"
        time = "1d"
        resumable = true
        stop_signal = "USR2"
        stop_grace = "3s"
    """)
    study.run("--time", "8s", expect=75)
    assert study.counts() == {"pending": 1}
    study.run("--time", "1m")
    assert study.lines("ran") == ["resume=", "resume=1"]


def test_an_edited_resumable_task_starts_afresh(study):
    text = """
        [steps.train]
        resumable = true
        run = 'echo "resume=${PACKRUN_RESUME:-}" >> ran; %s'
    """
    study.workflow(text % FOREVER)
    run = study.start()
    study.wait_for_lines("ran")
    run.signal(signal.SIGTERM)
    run.wait(75)
    study.workflow(text % "true")
    study.run()
    assert study.lines("ran") == ["resume=", "resume="]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2,
                                    signal.SIGHUP])
def test_a_signal_stops_a_run_and_a_task_that_exits_0_on_it_is_not_done(study, number):
    study.workflow(f"""
        [steps.quick]
        run = "echo quick >> ran"
        [steps.slow]
        after = "quick"
        run = '[ ! -e go ] || exit 0; trap "exit 0" TERM; echo $$ > pid; {FOREVER}'
        [steps.last]
        after = "slow"
        run = "echo last >> ran"
    """)
    run = study.start()
    task = int(study.wait_for_lines("pid")[0])
    study.wait_for_count("done")
    run.signal(number)
    assert f"stopped by {number.name}" in run.wait(75).stderr
    assert not is_running(task)
    assert study.counts() == {"done": 1, "pending": 2}
    study.write("go", "")
    study.run()
    assert study.lines("ran") == ["quick", "last"]


def test_a_second_ctrl_c_stops_at_once(study):
    study.workflow(f"""
        [steps.stubborn]
        stop_grace = "1h"
        run = 'trap "echo warned >> heard" TERM; touch started; {FOREVER} || true'
    """)
    run = study.start()
    study.wait_for_file("started")
    processes = descendants(run.pid)
    run.signal_group(signal.SIGINT)
    study.wait_for_lines("heard")
    run.wait_for_stderr("Ctrl-C again")
    run.signal_group(signal.SIGINT)
    run.wait(75)
    assert not any(map(is_running, processes))
    assert study.counts() == {"pending": 1}


def test_under_nohup_a_hangup_stops_nothing(study):
    study.workflow("[steps.work]\nrun = 'echo $PPID $$ > pids; until [ -e go ]; do sleep 0.02; done'")
    run = study.spawn("nohup", PACKRUN, "run", study.file)
    for pid in (*map(int, study.wait_for_lines("pids")[0].split()), run.pid):
        os.kill(pid, signal.SIGHUP)
    study.write("go", "")
    run.wait()

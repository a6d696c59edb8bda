"""Which runs and folders belong together: copies, folders that vanish, and the elements of an array."""

import os
import shutil

import pytest
from harness import PACKRUN, Study
from harness.ledger import Gate

WAITS = "[steps.work]\nscratch = true\nrun = 'echo >> ran; flock -s gate true; ls $PACKRUN_SCRATCH'"


def test_a_copy_of_a_live_study_runs_at_once_and_leaves_the_original_alone(study):
    study.workflow(WAITS)
    gate, run = Gate(study), study.start()
    study.wait_for_count("running")
    copy = Study(shutil.copytree(study.folder, study.folder.with_name("copy")))
    assert copy.counts() == {"pending": 1}
    assert "This state folder is a copy of" in copy.run().stderr
    gate.open()
    run.wait()
    assert len(study.lines("ran")) == 1


def test_a_second_path_to_a_live_state_folder_is_no_copy(study):
    study.workflow(WAITS)
    gate, run = Gate(study), study.start()
    study.wait_for_count("running")
    (study.folder / "link").symlink_to(study.state)
    assert "other jobs have the rest" in study.run("--state", "link").stderr
    gate.open()
    run.wait()


@pytest.mark.parametrize("command", [
    "rm -r study.packrun", "mv study.packrun moved", "rm study.packrun/journals/*",
    "mv study.packrun moved; cp -a moved study.packrun"])
def test_a_state_folder_that_vanishes_under_a_run_stops_it(study, command):
    study.workflow("[steps.work]\nrun = 'sleep 600'")
    run = study.start()
    study.wait_for_count("running")
    study.spawn("sh", "-ec", command).wait()
    assert "was deleted or moved" in run.wait(74).stderr


def test_a_moved_state_folder_is_not_made_anew_and_no_half_output_can_be_adopted(study):
    study.workflow("""
        [steps.work]
        outputs = "out"
        run = 'trap "echo stopping; exit 1" TERM; echo half > out; sleep 600 & wait'
    """)
    run = study.start()
    study.wait_for_lines("out")
    study.state.rename(study.folder / "moved")
    run.wait(74)
    assert not study.state.exists() and not (study.folder / "out").exists()
    assert study.lines("out.partial") == ["half"]


def test_a_state_folder_that_is_made_read_only_under_a_run_stops_it(study):
    study.workflow("[steps.work]\nrun = 'sleep 600'")
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    run = study.spawn(*as_anyone, PACKRUN, "run", study.file)
    study.wait_for_count("running")
    study.spawn("chmod", "-R", "a-w", study.state).wait()
    assert "make the state folder writable" in run.wait(74).stderr
    study.spawn("chmod", "-R", "u+w", study.state).wait()


def test_the_elements_of_an_array_are_one_submission_if_their_flags_are_equal(study, cluster):
    def array(flags):
        (study.folder / "ran").unlink(missing_ok=True)
        cluster.sbatch(f"packrun run study.toml {flags}", "--array=1-3%1 --mem=200")
        cluster.wait_until_empty()
        return sorted(study.lines("ran"))

    study.workflow("""
        [steps]
        good.run = 'echo good >> ran'
        bad.run = 'echo bad >> ran; false'
    """)
    assert array("") == ["bad", "good"]
    assert array("--rerun good") == ["bad", "good"]
    assert array("--only bad --set N=$SLURM_ARRAY_TASK_ID") == ["bad"] * 3


def test_elements_that_overlap_share_one_rerun(study, cluster):
    study.workflow("""
        [items.i]
        range = "1-2"
        [steps.work]
        each = "i"
        run = 'echo $i >> ran; [ ! -e meet ] || until [ $(wc -l < ran) = 4 ]; do sleep 0.05; done'
    """)
    study.run()
    study.write("meet", "")
    cluster.sbatch("packrun run study.toml --rerun work --node-cpus 1; echo $? >> statuses",
                   "--array=1-2 --mem=200")
    cluster.wait_until_empty()
    assert study.lines("statuses") == ["0", "0"]
    assert sorted(study.lines("ran")) == ["1", "1", "2", "2"]

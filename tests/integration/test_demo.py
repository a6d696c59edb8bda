"""scripts/demo with its example, and what it installs."""

import os
import re

from harness import PACKRUN, ROOT, Study


def test_the_demo_measures_every_subject_and_then_repeats_only_a_changed_one(study: Study) -> None:
    output = study.spawn(ROOT / "scripts" / "demo", study.folder, env={"PACKRUN": str(PACKRUN)}).wait().stdout
    error = re.search(r"largest error against the true area: ([\d.]+)%", output)
    assert error and float(error[1]) < 2, output
    assert study.counts() == {"done": 17}

    scans = [study.folder / f"data/{name}/anat/{name}_T2w.nii.gz" for name in ("sub-01", "sub-02")]
    scans[1].write_bytes(scans[0].read_bytes())
    study.run()
    repeated = {name for name, row in study.tasks().items() if row["attempts"] > 1}
    assert repeated == {"measure/sub-02", "summary"}
    assert study.lines("out/sub-02.txt") == study.lines("out/sub-01.txt")


def test_the_demo_leaves_a_folder_with_files_alone(study: Study) -> None:
    study.write("study.toml", "mine")
    demo = study.spawn(ROOT / "scripts" / "demo", study.folder, env={"PACKRUN": str(PACKRUN)})
    assert "is not empty" in demo.wait(2).stderr
    assert study.lines("study.toml") == ["mine"]


def test_without_root_the_missing_packages_and_modules_are_named(study: Study) -> None:
    # Shell functions stand in for the package manager, since this user cannot read the test's folder.
    stand_ins = """
        dpkg-query() { [[ $3 != libhdf5-dev ]] && echo installed; }
        apt-get() { exit 9; }
        id() { echo users; }
    """
    nobody = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
    script = stand_ins + (ROOT / "scripts" / "install-packages").read_text()
    advice = study.spawn(*nobody, "bash", "-c", script, "install-packages", "build").wait().stderr
    assert "sudo apt-get install --no-install-recommends libhdf5-dev\n" in advice
    assert "module load" in advice

"""`script`, and what `submit` and `scale` refuse before they ask any scheduler."""

import pytest
from harness import PACKRUN, Study
from harness.jobs import doc_block, write_two_shapes, write_work


def test_the_docs_show_what_script_prints(study: Study) -> None:
    study.workflow(doc_block("jobs.md", "# study.toml"))
    study.write("data/sub-01", "")
    study.env["SBATCH_ACCOUNT"] = "def-example"
    for page, scheduler in {"slurm.md": "slurm", "pbs.md": "pbs"}.items():
        result = study.packrun("script", study.file, "--scheduler", scheduler, "--nodes", 2)
        script = result.stdout.replace(str(study.folder), "/home/me/study")
        shown = doc_block(page, "#!/bin/bash\n" + ("#SBATCH --job" if scheduler == "slurm" else "#PBS -N"))
        assert script.replace(str(PACKRUN.resolve()), "packrun") == shown
        if scheduler == "slurm":
            assert result.stderr == doc_block("jobs.md", "Each job:")


def test_a_gpu_request_for_pbs(study: Study) -> None:
    write_work(study, "", 1, "true")
    lines = study.packrun("script", study.file, "--scheduler=pbs", "--node-cpus=1", "--node-memory=10GB",
                          "--node-gpus=1", "--gpu-type=v100", "--queue=casper", "--account=P1",
                          "--time=30m").stdout.splitlines()
    assert {"#PBS -l select=1:ncpus=1:mem=10gb:ngpus=1:mpiprocs=1", "#PBS -l gpu_type=v100", "#PBS -q casper",
            "#PBS -A P1", "#PBS -l walltime=00:30:00"} <= set(lines)


def test_a_derived_shape_and_a_variable_that_would_beat_the_script_are_named(study: Study) -> None:
    write_work(study, 'scheduler = "slurm"\naccount = "mine"', 1, "true", keys="cpus = 3")
    study.env["SBATCH_ACCOUNT"] = "other"
    result = study.packrun("script", study.file, "--directives", "--qos=long")
    for option in ("--cpus-per-task=3", "--account=mine", "--qos=long"):
        assert f"#SBATCH {option}\n" in result.stdout
    assert "derived: what work needs" in result.stderr and "$SBATCH_ACCOUNT is set" in result.stderr


def test_job_picks_a_shape(study: Study) -> None:
    write_two_shapes(study, "slurm")
    assert "--gres" not in study.packrun("script", study.file).stdout
    script = study.packrun("script", study.file, "--job", "gpu").stdout
    assert "#SBATCH --gres=gpu:1\n" in script and script.endswith(" --job gpu\n")


@pytest.mark.parametrize("words, message", [
    (["script", "--account", "a\nb"], "--account: error: the value 'a\\x0ab' has a newline"),
    (["script", "--log-dir", "a\nb"], "has a newline"),
    (["script", "--time", "30"], "--time: error: the duration '30' has no unit"),
    (["script", "--node-memory", "0G"], 'write "all"'),
    (["script", "--scheduler", "lsf"], "'lsf' is not a scheduler"),
    (["script", "--job", "gpu"], "has no job 'gpu'"),
    (["script", "--site", "absent.toml"], "absent.toml"),
    (["scale"], "no size is given"),
    (["scale", "--adapt"], "needs an upper bound"),
    (["scale", "--max-jobs", "2"], "need --adapt"),
    (["scale", "--adapt", "--min-jobs", "3", "--max-jobs", "2"], "at most 2 jobs, and need at least 3"),
    (["scale", "--gpus", "2"], "asks for none"),
    (["run", "--resubmit"], "only inside a batch job"),
])
def test_bad_input_is_refused_and_nothing_is_submitted(study: Study, words: list[str], message: str) -> None:
    write_work(study, 'scheduler = "slurm"', 1, "true")
    result = study.packrun(words[0], study.file, *words[1:], expect=2)
    assert message in result.stderr
    assert not (study.state / "jobs").exists()

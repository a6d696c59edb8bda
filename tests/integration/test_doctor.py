"""`packrun doctor` on the test cluster, as it is and with faults planted."""

import json
import signal
import tomllib

import pytest
from harness import Cluster, Study, wait_for
from harness.mpi import Mpi, find_mpi
from harness.pbs import Pbs


def doctor(study, *flags, expect=0):
    """Its findings that are not `ok`, by check, and the texts of those that are."""
    study.env["PACKRUN_START_TIMEOUT"] = "15s"
    findings = json.loads(study.spawn("packrun", "doctor", "--json", *flags).wait(expect, timeout=300).stdout)
    assert not list(study.folder.glob("packrun-doctor-*"))
    return ({each["check"]: each for each in findings if each["result"] == "problem"},
            "\n".join(f"{each['result']} {each['check']}: {each['text']}" for each in findings))


def site_file(study):
    return tomllib.loads((study.folder / "site.toml").read_text())["job"]


def wrap_sbatch(study, lines):
    study.write("wrappers/sbatch", f'#!/bin/bash\n{lines}\nexec "$(type -ap sbatch | sed -n 2p)" "$@"\n',
                executable=True)
    study.env["PATH"] = f"{study.folder}/wrappers:{study.env['PATH']}"


def test_the_test_cluster_passes_and_nothing_is_left(study: Study, mpi: Mpi, cluster: Cluster) -> None:
    problems, text = doctor(study, "--node-cpus=2", "--directives=--comment=\"a 'b'\"", "--output=site.toml")
    assert problems == {}
    for expected in (f"ok launcher: started on 2 nodes with srun --mpi={mpi.srun_plugin}", "n2 has 2 CPUs",
                     "ok memory: Slurm ends a job whose processes' RSS", "ok file system", "ok study",
                     "ok submitting", "ok shrinking"):
        assert expected in text
    mounted_as = study.spawn("findmnt", "-no", "FSTYPE", "-T", study.folder).wait().stdout.split()[-1]
    assert f"is on {mounted_as}, and" in text
    assert site_file(study) == {"scheduler": "slurm", "directives": ["--comment=\"a 'b'\""]}
    assert cluster.queue() == {}
    assert [path.name for path in study.folder.iterdir()] == ["site.toml"]


@pytest.mark.parametrize("interface", ["ib7", "lo"])
def test_a_wrong_interface_is_found(study: Study, cluster: Cluster, interface: str) -> None:
    problems, text = doctor(study, f"--interface={interface}", "--output=site.toml", expect=1)
    assert list(problems) == ["interface"] and "remove `interface`" in problems["interface"]["fix"]
    assert "ok study" in text and "interface" not in site_file(study)


def test_an_interface_is_named_where_mpis_own_choice_fails(study: Study, cluster: Cluster) -> None:
    study.env["PATH"] = f"{find_mpi('openmpi').packrun.parent}:{study.env['PATH']}"
    loopback_only = "--prologue=export OMPI_MCA_btl_tcp_if_include=lo"
    problems, _ = doctor(study, loopback_only, "--output=site.toml", expect=1)
    assert problems["interface"]["fix"] == 'interface = "eth0"'
    assert doctor(study, "--site=site.toml")[0] == {}


def test_a_wrong_launcher_is_found(study: Study, cluster: Cluster) -> None:
    study.workflow('[job]\nlauncher = "srun --mpi=none"\ntime = "3d"\nnodes = 40\n[steps.a]\nrun = "true"')
    problems, text = doctor(study, study.file, "--output=site.toml", expect=1)
    assert list(problems) == ["launcher"] and 'launcher = "srun --mpi=none"' in problems["launcher"]["text"]
    assert site_file(study) == {"scheduler": "slurm"}


def test_a_site_that_forbids_submitting_from_jobs_and_memory_requests(study: Study, cluster: Cluster) -> None:
    wrap_sbatch(study, """case $(hostname) in n?) echo 'sbatch not available on compute nodes'; exit 1;; esac
                          if grep -q -e --mem "${@: -1}"; then echo 'no --mem here' >&2; exit 1; fi""")
    problems, _ = doctor(study, "--node-cpus=4", "--output=site.toml", expect=1)
    assert {check: each["fix"] for check, each in problems.items()} == {
        "job": 'node_memory = "omit"', "submitting": "queue_ahead = 10"}
    assert "sbatch not available on compute nodes" in problems["submitting"]["text"]
    problems, text = doctor(study, "--site=site.toml", "--node-cpus=4")
    assert problems == {} and "note submitting" in text


def test_gpus_are_tried_on_one_node_where_only_one_has_them(study: Study, cluster: Cluster) -> None:
    problems, text = doctor(study, "--node-gpus=2")
    assert problems == {} and "only with one node" in text and "n3 has 2 GPUs" in text


def test_a_refused_or_dead_job_says_why_and_writes_no_site_file(study: Study, cluster: Cluster) -> None:
    problems, _ = doctor(study, "--queue=none", "--output=site.toml", expect=1)
    assert "invalid partition" in problems["job"]["text"]
    assert "#SBATCH --partition=none" in problems["job"]["text"]
    problems, _ = doctor(study, "--prologue=echo no such module; exit 1", "--output=site.toml", expect=1)
    assert "no such module" in problems["job"]["text"]
    assert not (study.folder / "site.toml").exists()
    assert "cannot write" in study.packrun("doctor", "--output=no/site.toml", expect=2).stderr


def test_a_job_that_can_never_start_and_a_failing_prologue(study: Study, cluster: Cluster) -> None:
    cluster.on("head", "scontrol", "create", "PartitionName=brief", "Nodes=ALL", "MaxTime=2")
    problems, _ = doctor(study, "--queue=brief", expect=1)
    assert "PartitionTimeLimit" in problems["job"]["text"] and "--time" in problems["job"]["fix"]
    assert cluster.queue() == {}
    study.write("settings.sh", "test -e missing; true")
    problems, _ = doctor(study, "--queue=brief", "--time=2m", "--prologue=modul load x",
                         f"--prologue=source {study.folder}/settings.sh", "--prologue=f() { false; }; f",
                         expect=1)
    assert list(problems) == ["job"] and "modul: command not found" in problems["job"]["text"]
    assert "failed:\n  modul load x\n  f() { false; }; f\nIts output" in problems["job"]["text"]


def test_too_little_memory_is_not_blamed_on_the_file_system(study: Study, cluster: Cluster) -> None:
    problems, _ = doctor(study, "--node-memory=40M", "--omit-directives=--mem", expect=1)
    assert list(problems) == ["memory", "study"]
    assert all("--node-memory" in each["fix"] for each in problems.values())


def test_a_bad_scratch_folder_and_unused_gpus_are_found(study: Study, cluster: Cluster) -> None:
    problems, text = doctor(study, "--scratch-dir=/proc/none", "--nodes=1", "--node-gpus=2",
                            "--prologue=export CUDA_VISIBLE_DEVICES=1", expect=1)
    assert list(problems) == ["GPUs", "study"] and "`scratch_dir`" in problems["study"]["fix"]
    assert "note grant: on n3, packrun uses 1 of the 2 GPUs" in text and "note launcher" in text


def test_ctrl_c_cancels_the_queued_job(study: Study, cluster: Cluster) -> None:
    waiting = study.spawn("packrun", "doctor", "--directives=--hold")
    wait_for(cluster.queue, "the job")
    waiting.signal(signal.SIGINT)
    waiting.wait(75)
    assert cluster.queue() == {} and not list(study.folder.iterdir())


def test_under_pbs_jobs_may_neither_submit_nor_shrink(study: Study, cluster: Cluster, pbs: Pbs) -> None:
    pbs.cluster, pbs.releases_nodes = cluster, False
    problems, text = doctor(study, "--scheduler=pbs", "--output=site.toml")
    assert problems == {} and "pbs_tmrsh" in text and "Bad UID" in text and "note shrinking" in text
    assert "release_nodes = false" in study.lines("site.toml")

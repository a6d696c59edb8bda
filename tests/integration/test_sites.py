"""What differs from site to site: leaked variables, a job's command line, schedulers and file systems."""

import json
import shlex
from collections import Counter

import pytest
from harness import Cluster, Study, wait_for
from harness.jobs import NAMED_SITES, SMALL, submit, write_gated
from harness.ledger import read_attempts

ON_TWO_NODES = "--nodes=2 --ntasks-per-node=1 --mem=400M"
ONE_TASK_A_NODE = """
    [items.n]
    range = "1-2"
    [steps.meet]
    each = "n"
    run = 'touch "here-$n"; until [ -e here-1 ] && [ -e here-2 ]; do sleep 0.1; done'
    timeout = "30s"
    """


def test_a_successor_has_the_arguments_and_the_environment_that_the_job_began_with(
        study: Study, cluster: Cluster) -> None:
    _, gates = write_gated(study, "", pairs=1)
    script = study.write("job.sh", """#!/bin/bash
        export DEPTH=$((DEPTH + 1))
        echo "$DEPTH $SLURM_JOB_NAME $SLURM_JOB_NUM_NODES [$2] [$3] $(greet)" >>seen
        env | grep -E '^(PALS_|PMIX_|SLURM_STEP_NUM)' >>leaked
        packrun run "$1" --resubmit --launcher 'env PALS_RANKID=0 srun --mpi=pmix'
        """)
    cluster.on("head", "sbatch", *ON_TWO_NODES.split(), script, study.file, "two  words", "",
               env={"BASH_FUNC_greet%%": "() {  echo hello\n}"})
    study.wait_for_lines("began", 2)
    wait_for(lambda: len(cluster.queue()) == 2, "the successor")
    cluster.on("head", "scontrol", "update", "jobid=2", "dependency=0")
    study.wait_for_lines("seen", 2)
    gates[0].open()
    cluster.wait_until_empty()
    assert study.lines("seen")[:2] == ["1 job.sh 2 [two  words] [] hello"] * 2
    assert study.lines("leaked") == []
    assert cluster.job("2").show()["OverSubscribe"] == cluster.job("1").show()["OverSubscribe"]


@pytest.mark.slurm_conf("DefMemPerGPU=150")
def test_a_successor_is_not_refused_for_what_the_controller_added(study: Study, cluster: Cluster) -> None:
    _, gates = write_gated(study, "", pairs=1)
    first = cluster.sbatch(f"""
        #SBATCH --mem=400M --gpus-per-node=1
        exec packrun run {study.file} --resubmit
        """, "-c2")
    first.wait_for_output("Queued job 2 to follow")
    asked = ("TresPerNode", "CPUs/Task", "JobName")
    assert [cluster.job("2").show()[name] for name in asked] == [first.show()[name] for name in asked]
    assert "mem=400M" in cluster.on("head", "scontrol", "show", "job", "2")
    assert cluster.job("2").show().get("Exclusive", "NO") == "NO"
    gates[0].open()
    cluster.wait_until_empty()


SUBMITTERS = {
    "a step": "srun --mpi=pmix -n1 {sbatch}",
    "a step of HPE Cray": "srun -n1 env PALS_RANKID=0 PALS_APID=3 {sbatch}",
    "an interactive shell": "srun -n1 env SLURM_PTY_PORT=4000 {sbatch}",
    "mpirun": "mpirun.openmpi --oversubscribe -n 1 {sbatch}",
    "a task": "printf '[steps.submit]\\nrun = \"%s\"\\n' '{sbatch}' >outer.toml; packrun run outer.toml",
}


@pytest.mark.parametrize("launcher", ["", "srun --mpi=pmix"])
@pytest.mark.parametrize("submitter", SUBMITTERS)
def test_a_job_that_was_submitted_from_inside_another_uses_all_its_nodes(
        study: Study, cluster: Cluster, submitter: str, launcher: str) -> None:
    study.workflow(ONE_TASK_A_NODE)
    study.write("inner.sh", f"#!/bin/bash\n{launcher} packrun run {study.file}\n")
    outer = SUBMITTERS[submitter].format(sbatch=f"sbatch {ON_TWO_NODES} inner.sh")
    cluster.sbatch(outer, "--mem=400M").wait()
    output = cluster.job("2").wait()
    assert len(Counter(attempt.node for attempt in read_attempts(study))) == 2
    assert "warning" not in output and output.count("starting on") == (0 if launcher else 1)


def test_a_job_has_neither_the_gpus_nor_the_array_of_the_one_that_submitted_it(
        study: Study, cluster: Cluster) -> None:
    _, gates = write_gated(study, "", pairs=1)
    study.write("inner.sh",
                f"#!/bin/bash\npackrun nodes --json >nodes.json\npackrun run {study.file} --resubmit\n")
    cluster.sbatch("sbatch -w n1 --mem=400M inner.sh", "--array=1-1 --gres=gpu:1").wait()
    cluster.job("2").wait_for_output("Queued job 3 to follow")
    assert '"gpus":0' in study.lines("nodes.json")[0]
    successor = cluster.job("3").show()
    assert successor["Dependency"].startswith("afterany:2") and "ArrayJobId" not in successor
    gates[0].open()
    cluster.wait_until_empty()


@pytest.mark.slurm_conf("NodeName=n2 CPUs=4 RealMemory=2000 Gres=gpu:1")
@pytest.mark.parametrize("asked", ["--ntasks=3 --gpus-per-task=1", "--nodes=2 --gpus-per-node=1"])
def test_all_granted_gpus_are_used_however_they_are_spread(cluster: Cluster, asked: str) -> None:
    output = cluster.sbatch("packrun nodes", asked).wait()
    assert f"{3 if 'ntasks' in asked else 2} GPUs for tasks" in output
    assert "warning" not in output and output.count("starting on") == 1


def test_a_job_says_what_it_leaves_unused(cluster: Cluster) -> None:
    output = cluster.sbatch("CUDA_VISIBLE_DEVICES=1 packrun nodes --node-cpus 1", "-c2 --gres=gpu:2").wait()
    assert "on n3, packrun uses 1 of the 2 CPUs that the job was granted" in output
    assert "on n3, packrun uses 1 of the 2 GPUs that the job was granted" in output
    output = cluster.sbatch("#SBATCH -w n1\n#SBATCH hetjob\n#SBATCH -w n2\npackrun nodes").wait()
    assert "one component of the heterogeneous job" in output


def test_gpus_that_the_site_does_not_count_reach_the_tasks(study: Study, cluster: Cluster) -> None:
    study.workflow(f"""[job]\n{SMALL}node_gpus = 3\nomit_directives = ["--gres"]
                       [steps.train]\ngpus = 3\nrun = 'echo "$CUDA_VISIBLE_DEVICES" >devices'""")
    submit(study)
    cluster.wait_until_empty()
    assert study.lines("devices") == ["0,1,2"]


def test_in_a_job_of_another_scheduler_the_run_keeps_to_this_nodes_grant(study: Study) -> None:
    study.workflow('[items.n]\nrange = "1-3"\n'
                   '[steps.alone]\neach = "n"\nrun = "mkdir lock; sleep 0.2; rmdir lock"')
    study.env.update(LSB_JOBID="81", LSB_MCPU_HOSTS="first 1 second 16")
    log = study.run("--resubmit").stderr
    for said in ("does not drive LSF", "uses 1 of this job's 2 nodes", "1 CPU (LSB_MCPU_HOSTS)",
                 "no job will follow this one"):
        assert said in log
    assert study.counts() == {"done": 3}


@pytest.mark.parametrize("variables, grant", [({}, (3 << 30, "ulimit -v")),
                                              ({"SGE_HGR_h_vmem": "1G"}, (1 << 30, "SGE_HGR_h_vmem"))])
def test_under_grid_engine_the_limit_on_address_space_is_the_memory_unless_a_variable_gives_it(
        study: Study, variables: dict[str, str], grant: tuple[int, str]) -> None:
    study.env.update(JOB_ID="12", NSLOTS="1", **variables)
    limited = study.spawn("bash", "-c", f"ulimit -v {3 << 20}; packrun nodes --json").wait()
    [node] = json.loads(limited.stdout)
    assert (node["memory"], node["sources"]["memory"]) == grant


def test_amd_gpus_are_filtered_once(study: Study) -> None:
    study.workflow("""
        [steps.train]
        gpus = 2
        env = { ROCR_VISIBLE_DEVICES = "0" }
        run = 'echo "$ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES" >train'
        [steps.plain]
        run = 'echo "[$ROCR_VISIBLE_DEVICES$HIP_VISIBLE_DEVICES]" >plain'
        """)
    study.env.pop("CUDA_VISIBLE_DEVICES", None)
    study.env.update(ROCR_VISIBLE_DEVICES="4,5,6", HIP_VISIBLE_DEVICES="1,2")
    study.run()
    assert study.lines("train") + study.lines("plain") == ["5,6 0,1 0,1", "[]"]


def test_a_file_system_whose_hard_links_are_symbolic_ones(study: Study) -> None:
    """As BeeGFS has it under sysCreateHardlinksAsSymlinks."""
    study.env["LD_PRELOAD"] = str(study.library("link", """
        #include <unistd.h>
        int link(const char* a, const char* b) { return symlink(a, b); }
    """))
    study.workflow('[steps.note]\nrun = "echo ran >>ran"')
    study.run()
    study.run()
    assert study.lines("ran") == ["ran"]
    assert [path for path in study.folder.rglob("*") if path.is_symlink()] == []


@pytest.mark.parametrize("site", NAMED_SITES, ids=lambda path: path.stem)
def test_each_sites_file_gives_a_script_for_two_nodes(study: Study, site) -> None:
    study.workflow('[steps.a]\nrun = "true"')
    result = study.packrun("script", study.file, "--site", site, "--nodes=2")
    directives = [line for line in result.stdout.splitlines() if line.startswith("#")]
    asked = [word for line in directives for word in shlex.split(line)]
    assert any(word.startswith(("--nodes=2", "select=2:", "ncpus=96")) for word in asked)
    assert "warning" not in result.stderr and "{" not in result.stdout
    assert "Not yet run there." in site.read_text()


def test_a_successor_is_not_held_and_keeps_a_comment_whole(study: Study, cluster: Cluster) -> None:
    study.workflow('[steps.a]\nrun = "touch began; until test -e gate; do sleep 0.05; done"')
    study.write("job.sh", f"#!/bin/bash\n#SBATCH --hold --mem=400M\npackrun run {study.file} --resubmit\n")
    first = cluster.on("head", "sbatch", "--parsable", "--comment", "run --exclusive later", "job.sh").strip()
    cluster.on("head", "scontrol", "release", first)
    wait_for((study.folder / "began").exists, "the task")
    (successor,) = set(cluster.queue()) - {first}
    assert cluster.job(successor).show()["Priority"] != "0"
    if "SubmitLine" in cluster.job(first).show():
        assert "Comment=run --exclusive later" in cluster.on("head", "scontrol", "show", "job", successor)
    study.write("gate", "")
    cluster.wait_until_empty()


def test_placeholders_multiply_no_cpus_and_mistakes_in_them_are_named(study: Study) -> None:
    study.workflow('[job]\nscheduler = "slurm"\nnode_cpus = 4\nnode_gpus = 1\n[steps.a]\nrun = "true"')
    result = study.packrun("script", study.file, "--directives=--ntasks-per-node={node_cpus}",
                           "--directives=--gpus={gpu_type}:{job_gpus}", "--directives=--comment={node_gpu}")
    assert "--ntasks-per-node=4" in result.stdout and "--cpus-per-task" not in result.stdout
    assert "has no `gpu_type`" in result.stderr and "did you mean {node_gpus}" in result.stderr

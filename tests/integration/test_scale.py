"""Several jobs on one workflow, on a real Slurm."""

from collections import Counter

from harness import ROOT, Cluster, Study, wait_for
from harness.jobs import SMALL, jobs_in, scale, submitted_ids, tasks_in, write_work
from harness.ledger import Gate

FOUR_CORES = 'node_cpus = 4\nnode_memory = "500M"'


def test_three_jobs_share_500_tasks_with_none_run_twice(study: Study, cluster: Cluster) -> None:
    tasks = write_work(study, FOUR_CORES, 500, "sleep 1")
    result = scale(study, "--cores", 12)
    assert "--cores 12 / 4 a job = 3 jobs" in result.stdout
    jobs = submitted_ids(result)
    wait_for(lambda: len(jobs_in(study, "began")) == 3, "all three to work")
    assert not submitted_ids(scale(study, "--cores", 12)), "successors were counted as jobs, or jobs were not"
    cluster.wait_until_empty(300)

    assert tasks_in(study, "began") == tasks_in(study) == Counter(tasks)
    assert set(jobs_in(study)) == set(jobs)
    assert min(jobs_in(study).values()) >= 100


def test_shrinking_cancels_queued_jobs_first_and_lets_running_tasks_end(
        study: Study, cluster: Cluster) -> None:
    gate = Gate(study)
    # Two run, since no other node has this much memory.
    tasks = write_work(study, 'node_cpus = 2\nnode_memory = "2000M"\ndirectives = "--nodelist=n1"', 40,
                       "flock -s gate true")
    first, second, queued = submitted_ids(scale(study, "--memory", "5G"))
    study.wait_for_lines("began", 4)

    assert f"Cancelled job {queued}" in scale(study, "--jobs", 2).stdout
    assert cluster.job(queued).state == "CANCELLED"
    assert "other settings" in scale(study, "--jobs", 2, "--node-cpus", 1, expect=2).stderr
    assert f"Job {second} will leave" in scale(study, "--jobs", 1).stdout
    cluster.job(second).wait_for_output("Starting no more tasks")
    gate.open()
    cluster.wait_until_empty()

    assert tasks_in(study, "began") == tasks_in(study) == Counter(tasks)
    assert jobs_in(study) == {first: 38, second: 2}


def test_adapt_grows_to_its_bound_and_never_cancels_to_submit_again(study: Study, cluster: Cluster) -> None:
    gate = Gate(study)
    # The third job stays queued, which must count.
    tasks = write_work(study, 'node_cpus = 2\nnode_memory = "2000M"\ndirectives = "--nodelist=n1"', 60,
                       "flock -s gate sleep 0.2", keys='time = "5m"')
    result = scale(study, "--adapt", "--max-cores", 7)
    assert "= 3 jobs, rounded down" in result.stdout and len(submitted_ids(result)) == 1
    wait_for(lambda: len(jobs_in(study, "began")) == 2, "a second job to work")
    gate.open()
    cluster.wait_until_empty()

    assert tasks_in(study, "began") == tasks_in(study) == Counter(tasks)
    logs = "".join(path.read_text() for path in study.folder.glob("slurm-*.out"))
    assert logs.count("since there is work for it") == 2


def test_every_element_of_an_array_can_be_packrun_run(study: Study, cluster: Cluster) -> None:
    gate = Gate(study)
    tasks = write_work(study, SMALL, 40, "flock -s gate true")
    cluster.on("head", "sbatch", "--array=1-4%3", "-c2", "--mem=300", ROOT / "slurm" / "array.sbatch")
    wait_for(lambda: len(jobs_in(study, "began")) == 3, "three elements to work")
    gate.open()
    cluster.wait_until_empty()

    assert tasks_in(study, "began") == tasks_in(study) == Counter(tasks)
    assert (cluster.folder / "log" / "jobs").read_text().count("JobState=COMPLETED") == 4


def test_the_others_take_over_from_a_job_that_dies_and_rerun_applies_once(
        study: Study, cluster: Cluster) -> None:
    job = SMALL + 'max_resubmits = 0\ndirectives = ["--exclusive", "--no-requeue"]'
    tasks = write_work(study, job, 40, "flock -s gate true")
    study.run()
    for name in ("began", "ended"):
        (study.folder / name).unlink()
    gate = Gate(study)
    doomed = submitted_ids(scale(study, "--jobs", 2, "--rerun", "work"))[1]
    wait_for(lambda: len(jobs_in(study, "began")) == 2, "both to work")
    cluster.crash(cluster.job(doomed).show()["BatchHost"])
    gate.open()
    cluster.wait_until_empty()

    assert tasks_in(study) == Counter(tasks)
    assert doomed not in jobs_in(study)


def test_resubmit_in_an_array_queues_the_array_once(study: Study, cluster: Cluster) -> None:
    gate = Gate(study)
    tasks = write_work(study, "", 20, "flock -s gate true")
    array = cluster.sbatch("exec packrun run study.toml --resubmit", "--array=1-2 --mem=300")
    wait_for(lambda: len(jobs_in(study, "began")) == 2, "both elements to work")
    assert sorted(cluster.queue().values()) == ["PENDING", "PENDING", "RUNNING", "RUNNING"]
    array.cancel("--signal=TERM", "--full")
    wait_for(lambda: len(jobs_in(study, "began")) == 4, "the next array to work")
    gate.open()
    cluster.wait_until_empty()
    assert tasks_in(study) == Counter(tasks)

"""The guard and the scheduler together: no job dies of memory, and nobody has to guess a budget."""

import re

import pytest
from harness import ROOT, Cluster, Study, descendants
from harness.ledger import read_attempts
from harness.memory import MIB, add_hog

PAGE = (ROOT / "docs" / "memory.md").read_text()


@pytest.fixture(autouse=True)
def hog(study: Study) -> None:
    add_hog(study)


def history(study: Study, task: str) -> list[tuple[str, int]]:
    """Each attempt's ending and budget in MiB."""
    return [(a.ending, a.memory_budget // MIB) for a in read_attempts(study) if a.task == task]


def node(memory: str, cpus: int = 2) -> list[object]:
    return ["--node-memory", memory, "--node-cpus", cpus]


def resident(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/statm") as statm:
            return int(statm.read().split()[1]) * 4096
    except OSError:
        return 0


def test_the_page_is_true(study: Study) -> None:
    study.workflow(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[0])
    study.run(*node("2G"))
    assert study.log("segment/a") == "a has a budget of 500 MiB\n"

    rows = re.findall(r"^\| (\d+G) \| (\d+)M \| \d+M \|$", PAGE, re.MULTILINE)
    assert rows
    for limit, for_tasks in rows:
        study.workflow("[steps.all]\nrun = 'echo $PACKRUN_MEMORY_MB'")
        study.run(*node(limit, cpus=1), "--state", limit)
        assert study.lines(f"{limit}/logs/all.log") == [for_tasks]


def test_fast_allocation_does_not_outrun_the_guard(study: Study) -> None:
    study.workflow("[steps.greedy]\nrun = './hog take=4000 say=escaped'\nmemory = '50M'")
    run = study.start(*node("700M"))
    most = 0
    while run.running:
        most = max(most, sum(map(resident, [run.pid, *descendants(run.pid)])))
    run.wait(expect=1)
    assert not (study.folder / "escaped").exists()
    # The burst benchmark holds the guard to the limit itself, on a machine that lets it run on time.
    assert 400 * MIB < most < 1400 * MIB


def test_a_task_that_fits_nowhere_fails_with_the_figures_and_the_rest_finish(study: Study) -> None:
    study.workflow("""
        [steps.endless]
        run = "./hog take=4000"
        memory = "50M"
        retries = 3
        [steps.modest]
        run = "./hog take=20"
        memory = "50M"
    """)
    study.run(*node("400M"), expect=1)
    tasks = study.tasks()
    assert tasks["modest"]["state"] == "done"
    assert re.search(r"needs more than the largest node has.* \d+M.* 352M", tasks["endless"]["reason"])
    endings, budgets = zip(*history(study, "endless"))
    assert set(endings) == {"memory_stop"} and len(endings) <= 3
    assert list(budgets) == sorted(set(budgets))


def test_a_stopped_task_gets_more_and_uses_no_retry(study: Study) -> None:
    study.workflow("""
        [steps.steady]
        run = "./hog take=200 say=holding await=stopped"
        memory = "250M"
        [steps.growing]
        run = "./hog await=holding take=350"
        finally = "touch stopped"
        memory = "50M"
    """)
    study.run(*node("500M"))
    assert history(study, "steady") == [("done", 250)]
    (first, small), (second, large) = history(study, "growing")
    assert (first, small, second) == ("memory_stop", 50, "done") and large > 250


def test_the_recorded_peak_has_a_spike_that_sampling_would_miss(study: Study) -> None:
    study.workflow("[steps.spiky]\nrun = './hog take=30 hold=0.6 take=70'")
    study.run()
    assert 100 * MIB < study.tasks()["spiky"]["peak_memory"] < 130 * MIB


def test_only_a_lack_of_memory_earns_more(study: Study) -> None:
    steps = {
        "bug": "run = 'exit 1'",
        "slow": "run = 'sleep 60'\ntimeout = '100ms'",
        "killed": "run = 'kill -9 $$'",
        "capped": "run = './hog take=150 hold=60'\nmax_memory = '120M'",
        "python": "run = 'python3 -Sc \"bytearray(1 << 60)\"'",
        "cured": "run = '[ $PACKRUN_MEMORY_MB -gt 100 ] || { echo what: std::bad_alloc; exit 134; }'",
    }
    study.workflow("".join(f"[steps.{name}]\n{keys}\nmemory = '100M'\nretries = 1\n"
                           for name, keys in steps.items()))
    study.run(*node("2G"), expect=1)
    assert history(study, "bug") == history(study, "killed") == [("failed", 100)] * 2
    assert history(study, "slow") == [("timed_out", 100)] * 2
    assert history(study, "capped") == [("over_max_memory", 100)] * 2
    assert history(study, "python") == [("allocation_failed", 100)] + [("allocation_failed", 200)] * 2
    assert history(study, "cured") == [("allocation_failed", 100), ("done", 200)]


def test_a_few_large_tasks_do_not_set_the_budget_of_all_and_the_next_run_remembers(study: Study) -> None:
    def items(last: int) -> str:
        return f"""
            [items.i]
            range = "1-{last}"
            [steps.work]
            each = "i"
            run = './hog take=$((i == 14 ? 300 : 20))'
        """

    study.workflow(items(24))
    study.run(*node("1G"))
    study.workflow(items(25))
    study.run(*node("1G"))
    tasks = study.tasks()
    assert tasks["work/14"]["peak_memory"] > 300 * MIB
    for later in ("work/24", "work/25"):
        assert 20 * MIB < tasks[later]["memory_budget"] < 100 * MIB


def test_slurm_kills_nothing_though_no_task_states_its_memory(study: Study, cluster: Cluster) -> None:
    """Slurm sums RSS once a second, so the four that share 300M count as 1.2G."""
    sizes = [20, 1200, 60, 20, 700, 150, 20, 400, 900, 40, 20, 250, 20, 1100, 80, 20]
    uses = [f"take={size}" for size in sizes]
    uses.insert(11, "take=300 fork=3")
    study.write("tasks.tsv", "id\tuse\n" + "".join(f"{n}\t{use}\n" for n, use in enumerate(uses)))
    study.workflow("""
        [items.t]
        table = "tasks.tsv"
        [steps.work]
        each = "t"
        run = './hog $t_use hold=2'
    """)
    output = cluster.sbatch("packrun run study.toml", "-N3 --exclusive --mem=0").wait()
    assert "exceeded" not in output + "".join(log.read_text() for log in cluster.folder.glob("log/slurmd*"))
    tasks = study.tasks()
    assert [task["state"] for task in tasks.values()] == ["done"] * len(uses)
    assert tasks["work/11"]["peak_memory"] > 1200 * MIB
    assert {attempt.node for attempt in read_attempts(study)} == {"n1", "n2", "n3"}


def test_the_guard_acts_before_slurm_does(study: Study, cluster: Cluster) -> None:
    """Together these would pass the grant for long enough to have the whole job killed."""
    study.workflow("""
        [items.i]
        range = "1-3"
        [steps.work]
        each = "i"
        run = "./hog take=90 fork=3 hold=2"
        memory = "100M"
    """)
    assert "exceeded" not in cluster.sbatch("packrun run study.toml", "-c3 --mem=1000").wait()
    assert study.counts() == {"done": 3}
    assert "memory_stop" in {attempt.ending for attempt in read_attempts(study)}

"""status, tasks, log and why, on real runs."""

import csv
import io
import json
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from harness import PACKRUN, ROOT, Cluster, Study, require, wait_for
from harness.ledger import Gate

ROOM = ("--node-cpus", 2, "--node-memory", "4G", "--node-gpus", 0)

PIPELINE = """
    [items.subject]
    list = ["a", "b", "c", "d"]

    [steps.segment]
    each = "subject"
    run = '''
    echo "reading $subject"
    flock -s gate true
    if [[ $subject == [bc] && ! -e mended ]]; then echo "no scan for $subject" >&2; exit 3; fi
    '''
    memory = "100M"

    [steps.summary]
    after = "segment"
    run = "true"
    memory = "100M"
"""


def view(study: Study, command: str, *words: object) -> str:
    return study.packrun(command, study.file, *words).stdout


def why(study: Study, task: str) -> Any:
    return json.loads(view(study, "why", task, "--json"))


class Terminal:
    """A tmux server of the test's own, with one window of 80 columns by 24 rows."""

    def __init__(self, study: Study, socket: Path) -> None:
        self._study = study
        self._socket = socket

    def tmux(self, *words: str) -> str:
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *words], check=True,
                              cwd=self._study.folder, env={**self._study.env, "LC_ALL": "C.UTF-8"},
                              capture_output=True, text=True).stdout

    def start(self, command: str) -> None:
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c",
                  f"trap : INT; echo before; {command}; echo exit $?; exec cat")

    def wait_for(self, text: str, *flags: str) -> str:
        """Returns the screen, with lines that wrapped joined again."""
        def showing() -> str:
            screen = self.tmux("capture-pane", "-pJ", *flags)
            return screen if text in screen else ""

        return wait_for(showing, f"{text!r} on the screen")


@pytest.fixture
def terminal(study: Study) -> Iterator[Terminal]:
    require("tmux")
    study.env.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        made = Terminal(study, Path(folder) / "tmux")
        yield made
        made.tmux("kill-server")


def test_a_run_is_seen_as_it_starts_works_fails_and_is_mended(study: Study) -> None:
    study.workflow(PIPELINE)
    assert study.status()["state"] == "not started"
    assert not study.state.exists()

    gate = Gate(study)
    run = study.start(*ROOM)
    wait_for(lambda: [node["cpus_reserved"] for node in study.status()["nodes"]] == [2], "the node's load")
    study.wait_for_count("running", 2)
    status = study.status()
    assert (status["state"], status["nodes"][0]["memory_reserved"]) == ("running", 200 << 20)
    assert study.counts() == {"running": 2, "pending": 3}
    assert [held["task"] for held in why(study, "summary")["held_by"]] == [f"segment/{s}" for s in "abcd"]
    wait_for(lambda: why(study, "segment/d")["waits_for"] == "cpus", "the run to say what it lacks")

    gate.open()
    run.wait(1)
    text = view(study, "status")
    assert text.startswith("study  failed  2/5 done (40%)  2 failed\n")
    assert re.search(r"failed segment/b and 1 more: .*3\n.*reading b\n.*no scan for b\n", text)
    assert "Next: packrun why study.toml segment/b" in text
    assert "\x1b" not in text
    assert "It is blocked by 2 failed tasks" in view(study, "why", "summary")
    assert study.log("segment/b") == "reading b\nno scan for b\n"
    assert [row["exit_code"] for row in json.loads(view(study, "tasks", "--failed", "--json"))] == [3, 3]

    study.write("mended", "")
    study.run(*ROOM)
    assert study.status()["state"] == "done"
    assert [attempt["ending"] for attempt in why(study, "segment/b")["history"]] == ["failed", "done"]

    study.workflow(PIPELINE.replace('run = "true"', 'run = "true again"'))
    study.run(*ROOM)
    assert re.search(r"It ran again: .*changed", view(study, "why", "summary"))


def test_the_suggested_command_resumes_with_the_same_values(study: Study) -> None:
    study.workflow("""
        [env]
        DATA = "default"
        [steps.first]
        run = 'echo "$DATA" >> seen'
        [steps.second]
        after = "first"
        run = "test -e mended"
    """)
    study.run("--set", "DATA=it's mine", expect=1)
    study.write("mended", "")
    study.spawn("bash", "-c", study.status()["next"][-1]).wait()
    assert study.counts() == {"done": 2}
    assert study.lines("seen") == ["it's mine"]


def test_why_names_what_a_ready_task_lacks(study: Study) -> None:
    study.workflow("""
        [limits]
        matlab = 1
        [items.i]
        range = "1-2"
        [steps.licensed]
        each = "i"
        run = "flock -s gate true"
        memory = "10M"
        uses = { matlab = 1 }
        [steps.training]
        each = "i"
        run = "flock -s gate true"
        memory = "10M"
        gpus = 1
        [steps.large]
        each = "i"
        run = "flock -s gate true"
        memory = "2500M"
    """)
    gate = Gate(study)
    run = study.start("--node-cpus", 8, "--node-memory", "4G", env={"CUDA_VISIBLE_DEVICES": "0"})
    study.wait_for_count("running", 3)
    for task, lack in {"licensed/2": "counter", "training/2": "gpu", "large/2": "memory"}.items():
        wait_for(lambda: why(study, task)["waits_for"] == lack, f"{task} to wait for {lack}")
    assert "matlab" in view(study, "why", "licensed/2")
    gate.open()
    run.wait()


def test_why_sees_through_a_set_that_is_not_read_yet(study: Study) -> None:
    study.workflow("""
        [items.sample]
        list = ["a", "b"]
        [steps.split]
        each = "sample"
        run = 'flock -s gate true; [[ $sample == b ]] || seq 2 > "$sample.txt"'
        [items.piece]
        lines = "$sample.txt"
        per = "sample"
        after = "split"
        [steps.align]
        each = "piece"
        run = "true"
        [steps.merge]
        each = "sample"
        after = "align"
        run = "true"
    """)
    gate = Gate(study)
    run = study.start(*ROOM)
    study.wait_for_count("running", 2)
    assert [held["task"] for held in why(study, "merge/a")["held_by"]] == ["split/a"]
    gate.open()
    run.wait(1)
    assert [held["task"] for held in why(study, "merge/b")["held_by"]] == ["items.piece/b"]
    assert "b.txt" in view(study, "status")
    view(study, "report")

    study.write("b.txt", "1")
    study.run(*ROOM)
    assert study.counts() == {"done": 7}


def test_a_run_that_died_shows_as_stopped_and_looking_changes_nothing(study: Study) -> None:
    study.workflow(PIPELINE)
    gate = Gate(study)
    run = study.start(*ROOM)
    study.wait_for_count("running", 2)
    run.close()
    gate.open()

    def files() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in study.state.rglob("*") if "logs" not in path.parts}

    before = files()
    (study.folder / study.file).unlink()  # The views read only the state.
    assert study.status()["state"] == "stopped"
    assert study.counts() == {"pending": 5}
    assert "packrun run study.toml  # resume" in view(study, "status", "--watch")
    assert why(study, "segment/a")["history"][0]["ending"] == "lost"
    view(study, "log", "segment/a", "--follow")
    view(study, "report")
    assert files() == before


@pytest.mark.parametrize("logs", ["files", "packed"])
def test_log_follows_a_task_from_before_it_starts_to_its_end(study: Study, logs: str) -> None:
    study.workflow(f"""
        logs = "{logs}"
        [items.i]
        range = "1-3"
        [steps.first]
        run = "flock -s start true"
        [steps.talk]
        each = "i"
        after = "first"
        run = 'echo "one $i"; flock -s gate true; echo "two $i" >&2'
    """)
    start, gate = Gate(study, "start"), Gate(study)
    run = study.start("--node-cpus", 3)
    study.wait_for_count("running")
    follower = study.spawn(PACKRUN, "log", study.file, "talk/2", "-f")
    start.open()
    wait_for(lambda: follower.stdout == "one 2\n", "the first line")
    assert follower.running
    gate.open()
    assert follower.wait().stdout == "one 2\ntwo 2\n"
    run.wait()
    assert [study.log(f"talk/{i}") for i in (1, 3)] == ["one 1\ntwo 1\n", "one 3\ntwo 3\n"]
    assert study.packrun("log", study.file, "first").stderr == "first printed nothing\n"


def test_names_and_output_stay_text(study: Study, terminal: Terminal) -> None:
    study.workflow(r"""
        [items.name]
        list = ["=1+1", "a,\"b\"", "007"]
        [steps.shout]
        each = "name"
        run = '''printf '\033]2;stolen\007\033[2Jshouted\n'; exit 1'''
    """)
    study.run(expect=1)
    rows = csv.DictReader(io.StringIO(view(study, "tasks", "--csv")))
    assert [row["item"] for row in rows] == ["'=1+1", 'a,"b"', "007"]
    assert [row["item"] for row in study.tasks().values()] == ["=1+1", 'a,"b"', "007"]
    assert study.log("shout/007") == "\033]2;stolen\007\033[2Jshouted\n"  # A pipe gets the bytes as they are.

    terminal.start("packrun status study.toml | tail -5; packrun why study.toml shout/007; "
                   "packrun log study.toml shout/007")
    assert terminal.wait_for("exit 0").count(r"\x1b]2;stolen\x07\x1b[2Jshouted") == 3
    assert "stolen" not in terminal.tmux("display-message", "-p", "#{pane_title}")


@pytest.mark.parametrize("colour", [True, False])
def test_watch_refreshes_in_place_and_leaves_the_last_status(study: Study, terminal: Terminal,
                                                             colour: bool) -> None:
    study.workflow(PIPELINE)
    gate = Gate(study)
    run = study.start(*ROOM)
    terminal.start(f"{'' if colour else 'NO_COLOR=1'} packrun status study.toml --watch --interval 100ms")
    screen = terminal.wait_for("2 running")
    assert screen.startswith("study  running") and screen.count("segment") == 1
    assert max(len(line) for line in screen.splitlines()) <= 80
    assert ("\x1b[" in terminal.wait_for("running", "-e")) == colour

    if colour:
        gate.open()
        screen = terminal.wait_for("exit 0")
        assert screen.startswith("before\nstudy  failed") and "running" not in screen
    else:
        terminal.tmux("send-keys", "C-c")
        assert terminal.wait_for("exit 0").startswith("before\nstudy  running")
        gate.open()
    run.wait(1)


@pytest.mark.parametrize(("words", "message"), [
    ("status nothing.toml", "there is no workflow file 'nothing.toml'"),
    ("status study.toml --state study.toml", "is not a folder"),
    ("status study.toml --watch --json", "do not go together"),
    ("tasks study.toml --csv --json", "do not go together"),
    ("log study.toml segment/a", "has not run yet"),
    ("report study.toml", "has not run yet"),
    ("report study.toml -o ./study.toml", "would replace the workflow file"),
    ("dashboard study.toml --port 70000", "there is no port 70000"),
])
def test_bad_usage_is_explained(study: Study, words: str, message: str) -> None:
    study.workflow(PIPELINE)
    result = study.packrun(*words.split(), expect=2)
    assert message in result.stderr and not result.stdout


def test_the_commands_on_the_monitoring_page_work(study: Study) -> None:
    page = (ROOT / "docs" / "monitoring.md").read_text()
    study.workflow(PIPELINE.replace('["a", "b", "c", "d"]', '["sub-01"]'))
    study.run()
    lines = "".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(lines) >= 6
    for line in lines:
        words = shlex.split(line, comments=True)
        process = study.spawn(*words)
        if words[1] == "dashboard":
            wait_for(lambda: "http://" in process.stdout, "its link")
            process.signal(signal.SIGTERM)
        else:
            process.wait()


def test_jobs_and_nodes_are_seen_from_the_login_node(study: Study, cluster: Cluster) -> None:
    study.workflow("""
        [job]
        nodes = 2
        node_cpus = 4
        node_memory = "1800M"
        time = "30m"
        [items.i]
        range = "1-12"
        [steps.work]
        each = "i"
        run = "flock -s gate true"
        memory = "300M"
    """)

    def status() -> Any:
        return json.loads(cluster.on("head", PACKRUN, "status", study.file, "--json"))

    gate = Gate(study)
    cluster.on("head", PACKRUN, "submit", study.file)
    wait_for(lambda: [node["cpus_reserved"] for node in status()["nodes"]] == [4, 4], "two full nodes")
    wait_for(lambda: [job["state"] for job in status()["jobs"]] == ["running", "queued"], "a successor")
    first, second = status()["jobs"]
    assert cluster.queue() == {first["job"]: "RUNNING", second["job"]: "PENDING"}
    assert 0 < first["seconds_left"] <= 1800

    gate.open()
    output = cluster.job(first["job"]).wait()
    assert re.search(r"You asked for 3.52G and used \d", output)
    assert re.search(r"\[steps.work\] memory = ", output)
    cluster.wait_until_empty()
    assert status()["state"] == "done"


def test_a_job_whose_node_crashed_shows_as_stopped_at_once(study: Study, cluster: Cluster) -> None:
    study.workflow(PIPELINE)
    gate = Gate(study)
    job = cluster.sbatch("packrun run study.toml", "--nodelist=n2 --ntasks=2 --mem=1000")
    study.wait_for_count("running", 2)
    assert study.status()["state"] == "running"
    cluster.crash("n2")
    gate.open()
    wait_for(lambda: job.state != "RUNNING", "Slurm to give the job up")
    status = json.loads(cluster.on("head", PACKRUN, "status", study.file, "--json"))
    assert (status["state"], status["counts"]["running"]) == ("stopped", 0)

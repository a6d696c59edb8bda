"""The rules of docs/what-runs-again.md, written apart from the program, to judge a RandomStudy's runs."""

import random
import shutil
import signal
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any

from .programs import wait_for
from .random_study import RandomStudy, Task
from .study import Study

NODE = ("--node-cpus", 4, "--node-memory", "2G")


@dataclass
class Result:
    """What a task's last result was made from."""
    sources: dict[str, Any]
    env: dict[str, str]
    parents: dict[str, int]
    content: str
    version: int


def matches(pattern: str | None, task: Task) -> bool:
    return pattern is not None and (pattern == task.step.name or fnmatch(task.name, pattern))


class RerunModel:
    def __init__(self, study: Study, seed: int) -> None:
        self.study, self.rng = study, random.Random(seed)
        self.files = RandomStudy(study.folder, self.rng)
        self.results: dict[str, Result] = {}
        self.content: dict[str, str] = {}   # Each output as it was last seen.
        self.pieces: list[str] = []         # As last read, and what they were read from.
        self.pieces_read_from: object = None
        self.forced: set[str] = set()
        self.unsure: set[str] = set()       # A run was cut short, and may or may not have saved these.
        self.kept: set[str] = set()
        self.edited: set[str] = set()       # Their outputs were changed by hand.
        self.story: list[str] = []

    # The rules.

    def sources(self, task: Task, tasks: list[Task]) -> dict[str, Any]:
        step, files = task.step, self.files
        names = [name for name in files.raw_files(task) if name not in step.undeclared]
        row = dict(files.rows[task.item]) if step.each == "s" else {}
        if "params" in step.keys:
            row = {"used": row["used"]} if step.uses_column else {}
        return {"text": (0 if step.is_list else step.token, step.comment, step.workdir), "row": row,
                "script": "" if step.is_list else files.script(step),
                "raw": {name: files.read(name) for name in names},
                "edits": {other.name: self.content[other.name] for other in self.declared_outputs(task, tasks)
                          if other.name in self.edited}}

    def declared_outputs(self, task: Task, tasks: list[Task]) -> list[Task]:
        """The tasks whose outputs are among this one's inputs."""
        declared = self.files.declared_parents(task.step)
        return [other for other in self.ancestors(task, tasks)
                if any(other.step is step for step in declared)
                or (task.step.reads_folder and other.step.writes_in_folder and other.item == task.item)]

    def waits_for(self, task: Task, tasks: list[Task]) -> list[Task]:
        over_pieces = task.step.each == "piece" or any(step.each == "piece" for step in task.step.after)
        return self.files.parents(task, tasks) + tasks[:over_pieces]

    def ancestors(self, task: Task, tasks: list[Task]) -> list[Task]:
        parents = self.waits_for(task, tasks)
        above = [other for parent in parents for other in self.ancestors(parent, tasks)]
        return list(dict.fromkeys(parents + above))

    def versions(self, task: Task, tasks: list[Task]) -> dict[str, int]:
        """A list with `compare_outputs` counts only by the task's own row."""
        parents = self.files.parents(task, tasks)
        if task.step.each == "piece" and not tasks[0].step.keys["compare_outputs"]:
            parents.append(tasks[0])
        return {other.name: self.results[other.name].version if other.name in self.results else -1
                for other in parents}

    def env_changed(self, task: Task, then: dict[str, str]) -> bool:
        step, now = task.step, self.files.env
        used = [f"LATE_{step.name}"] * (not step.is_list) + ["USED"] * step.uses_env
        used += [] if "params" in step.keys else list(then)
        return any(then.get(name) != now.get(name) for name in used)

    def is_stale(self, task: Task, tasks: list[Task]) -> bool:
        result = self.results.get(task.name)
        return (result is None or task.name in self.forced or task.name in self.unsure
                or result.sources != self.sources(task, tasks) or self.env_changed(task, result.env)
                or result.parents != self.versions(task, tasks))

    def is_reordered(self, task: Task, tasks: list[Task]) -> bool:
        return list(self.results[task.name].parents) != list(self.versions(task, tasks))

    def is_missing(self, task: Task) -> bool:
        return self.files.read(task.output) is None

    def outputs_to_remake(self, only: str | None) -> set[str]:
        """A missing output is made again if nothing waits for it, or something that does may run."""
        tasks = self.files.tasks(sorted({*self.pieces, *self.files.pieces}))
        present = self.files.tasks(self.pieces)
        needed = {other.name for task in present for other in self.waits_for(task, present)}
        due = {task.name for task in present if self.is_stale(task, present) or (
            self.is_missing(task) and (task.name not in needed or matches(only, task)))}
        if self.pieces_read_from != self.list_sources():
            due |= {task.name for task in tasks if task.step.each == "piece"}
        for _ in range(2 * len(tasks)):
            for task in tasks:
                parents = self.waits_for(task, tasks)
                if any(other.name in due for other in parents):
                    due.add(task.name)
                if task.name in due:
                    due |= {other.name for other in parents if self.is_missing(other)}
        return {task.name for task in tasks if task.name in due and self.is_missing(task)}

    def list_sources(self) -> object:
        return (list(self.files.excluded), self.results["list"].version if "list" in self.results else None)

    def record(self, task: Task, tasks: list[Task], is_new: bool) -> None:
        before, content = self.results.get(task.name), self.content.get(task.name, "")
        same = before is not None and task.step.keys.get("compare_outputs") and before.content == content
        keeps_version = not is_new or (same and task.name not in self.edited | self.unsure)
        version = before.version if before and keeps_version else self.files.next_number()
        made = content if is_new or not before else before.content
        self.results[task.name] = Result(self.sources(task, tasks), dict(self.files.env),
                                         self.versions(task, tasks), made, version)

    # Running, and judging what ran.

    def run(self, only: str | None = None, rerun: str | None = None, keep: str | None = None,
            fault: str | None = None) -> None:
        flags = [word for flag, pattern in (("--only", only), ("--rerun", rerun), ("--keep", keep))
                 for word in (flag, pattern) if pattern]
        known = self.files.tasks(self.pieces)
        every = self.files.tasks(["p1", "p2", "p3"])
        self.forced |= {task.name for task in every if matches(rerun, task)}
        remade = self.outputs_to_remake(only)
        foreseen = self.study.packrun("check", self.study.file, "--list", *flags)
        (self.study.folder / "ran").unlink(missing_ok=True)
        finished = self.run_with_fault(flags, fault) if fault else bool(self.study.run(*NODE, *flags))
        ran = self.study.lines("ran")
        self.story.append(f"run {' '.join(flags)} ran {ran}{'' if finished else ' and was cut short'}")

        tasks = self.files.tasks()
        for name in ran:
            assert name in foreseen.stdout.split() or "may follow" in foreseen.stderr, f"{name} is a surprise"
            assert name in {task.name for task in tasks}, f"{name} is not in the study"
        assert len(ran) == len(set(ran)), "a task ran twice"
        stale_before = {task.name for task in known if self.is_stale(task, known)} | remade
        kept = {task.name for task in tasks if matches(keep, task) and finished and not only}
        must_stay = kept & set(self.results) - remade - self.forced - self.unsure
        for task in tasks:
            if not any(other.name in ran for other in self.files.parents(task, tasks)):
                assert task.name not in must_stay & set(ran), f"{task.name} ran in spite of --keep"
            self.judge(task, tasks, task.name in ran, remade, task.name in kept)
        if not finished:
            self.doubt_all_that_follows(stale_before | set(ran), every)
        elif not only:
            assert not self.forced & {task.name for task in known if task in tasks and matches(rerun, task)}
            self.unsure -= {task.name for task in tasks}
            self.pieces = [task.item for task in tasks if task.step.each == "piece"] and [
                piece for piece in self.files.pieces if piece not in self.files.excluded]
            self.pieces_read_from = self.list_sources()
            self.check_results(tasks)

    def judge(self, task: Task, tasks: list[Task], ran: bool, remade: set[str], keep: bool) -> None:
        if ran:
            assert task.name in remade or self.is_stale(task, tasks), f"no rule calls for {task.name}"
        self.content[task.name] = self.files.read(task.output) or self.content.get(task.name, "")
        if ran:
            self.record(task, tasks, True)
            for names in (self.forced, self.kept, self.edited):
                names.discard(task.name)
            if keep and task.step.keys.get("resumable") and task.name in self.unsure:
                self.kept.add(task.name)  # It may have continued from what it had saved.
        elif keep and task.name in self.results:
            self.record(task, tasks, False)
            self.kept.add(task.name)
            self.forced.discard(task.name)

    def doubt_all_that_follows(self, names: set[str], tasks: list[Task]) -> None:
        self.unsure |= {task.name for task in tasks
                        if any(other.name in names for other in [task, *self.ancestors(task, tasks)])}

    def run_with_fault(self, flags: list[str], fault: str) -> bool:
        """One task fails or is caught halfway, if it runs at all. Returns whether the run finished."""
        task = self.rng.choice(self.files.tasks())
        self.story.append(f"{fault} at {task.name}")
        trap = self.study.write(f"trap/{task.name}.{'fail' if fault == 'fail' else 'hold'}", "")
        held, process = self.study.folder / "held", self.study.start(*NODE, *flags)
        wait_for(lambda: held.exists() or not process.running, "the run to reach its trap")
        if held.exists():
            process.signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        status = process.wait(None).returncode
        assert status in (0, {"fail": 1, "kill": -signal.SIGKILL, "stop": 75}[fault]), process.stderr
        trap.unlink()
        held.unlink(missing_ok=True)
        return status == 0

    def check_results(self, tasks: list[Task]) -> None:
        """Each result follows from the files as they are, unless it was kept or is said to be in doubt."""
        rows = self.study.tasks()
        assert {name: row["state"] for name, row in rows.items()} == {task.name: "done" for task in tasks}
        needed = {other.name for task in tasks for other in self.waits_for(task, tasks)}
        for task in tasks:
            parents = self.files.parents(task, tasks)
            doubt = rows[task.name].get("doubt", "")
            assert ("in another order" in doubt) == self.is_reordered(task, tasks), f"{task.name}: {doubt}"
            if self.is_reordered(task, tasks):
                continue
            if task.name in self.kept or (task.name in self.edited and task.name in needed):
                continue
            if "was changed after it was made" in doubt:
                assert {other.name for other in [task, *self.waits_for(task, tasks)]} & self.edited, doubt
            elif not any(other.name in self.kept & self.edited for other in parents):
                assert task.name in needed or not self.is_missing(task), f"{task.output} is missing"
                expected = self.files.expected(task, [self.content[other.name] for other in parents])
                assert self.content[task.name] == expected, f"{task.name} is stale"

    def compare_with_clean_build(self) -> None:
        clean = Study(self.study.folder.with_name("clean"))
        shutil.copytree(self.study.folder, clean.folder, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("*.packrun", "out", "*.out*", ".*"))
        clean.run(*NODE)
        tasks = self.files.tasks()
        differing = self.kept | self.edited | {task.name for task in tasks if self.is_reordered(task, tasks)}
        for task in tasks:
            if not {other.name for other in [task, *self.ancestors(task, tasks)]} & differing:
                assert self.content[task.name] == (clean.folder / task.output).read_text(), task.name

    # What a user does.

    def pattern(self, of_any_task: bool = False) -> str:
        tasks = [task for task in self.files.tasks(["p1"]) if of_any_task or not task.step.is_list]
        task = self.rng.choice(tasks)
        return self.rng.choice([task.step.name, task.name])

    def change_something(self) -> None:
        made = [task for task in self.files.tasks(self.pieces)
                if not self.is_missing(task) and task.name in self.results and task.name not in self.unsure]
        task, choice = self.rng.choice(made) if made else None, self.rng.random()
        if task and choice < 0.25 and task.name not in self.edited:
            (self.study.folder / task.output).unlink()
            self.story.append(f"deleted {task.output}")
            self.edit_beside(task)
        elif task and choice < 0.32 and not task.step.is_list and not self.unsure:
            self.content[task.name] = f"edit{self.files.next_number()}\n"
            self.study.write(task.output, self.content[task.name])
            self.edited.add(task.name)
            self.kept.discard(task.name)
            self.story.append(f"edited {task.output}")
        else:
            self.story.append(self.files.edit())

    def edit_beside(self, deleted: Task) -> None:
        """One input that is missing must not hide an edit to another."""
        tasks = self.files.tasks(self.pieces)
        readers = [task for task in tasks if deleted in self.declared_outputs(task, tasks)]
        if readers and self.rng.random() < 0.7:
            self.story.append(self.files.edit_raw_file(readers, [deleted, *self.ancestors(deleted, tasks)]))

    def declare_the_rest(self) -> None:
        """An input is watched from the first run that knows of it, and hides no edit to the others."""
        if self.rng.random() < 0.7:
            self.story.append(self.files.edit_raw_file([t for t in self.files.tasks() if t.step.undeclared]))
        for step in self.files.steps:
            step.undeclared = []
        self.files.save()
        self.story.append("declared raw/extra")
        tasks = self.files.tasks(self.pieces)
        for task in tasks:
            if "raw/extra" in task.step.reads and task.name in self.results:
                self.results[task.name].sources["raw"]["raw/extra"] = self.files.read("raw/extra")
        self.run()

    def play(self, days: int) -> None:
        self.run(fault=self.rng.choice([None, None, None, "kill", "stop"]))
        for day in range(days):
            if day == 0 and self.rng.random() < 0.5:
                self.declare_the_rest()
            for _ in range(self.rng.randint(0, 3)):
                self.change_something()
            choice = self.rng.random()
            if choice < 0.15:
                self.run(keep=self.rng.choice(["s*", self.pattern()]))
            else:
                self.run(only=self.pattern(True) if choice > 0.8 else None,
                         rerun=self.pattern(True) if self.rng.random() < 0.15 else None,
                         fault=self.rng.choice([None] * 6 + ["kill", "stop", "fail"]))
        self.run()
        self.run()
        assert self.study.lines("ran") == [], "the study does not settle"
        self.compare_with_clean_build()

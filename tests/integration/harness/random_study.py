"""A random workflow with its files, and the edits that a second day brings. rerun_model.py judges its runs.

Each task writes one line that spells out all that it was made from. Lines of a file that start with `#` are
not part of that, so some edits change an input and leave the result as it was.
"""

import glob
import json
import os
import random
from dataclasses import dataclass, field
from pathlib import Path

SCRIPT = """#!/bin/sh
# {comment}
line="{token}(${{{variable}:-}}"
for argument; do
    if [ -f "$argument" ]; then
        while read -r row; do case $row in "#"*) ;; *) line="$line $row" ;; esac; done < "$argument"
    else
        line="$line $argument"
    fi
done
echo "$line)"
"""


@dataclass
class Step:
    name: str
    each: str | None
    after: list["Step"]
    reads: list[str]            # Raw files.
    undeclared: list[str]       # Those of them that are not among its inputs yet.
    reads_folder: bool          # Its subject's folder.
    declares_parents: bool
    writes_in_folder: bool
    uses_column: bool
    uses_env: bool
    keys: dict[str, object]
    token: int = 0
    comment: int = 0
    script_token: int = 0
    script_comment: int = 0
    workdir: int = 0

    @property
    def is_list(self) -> bool:
        return self.name == "list"

    def output(self, item: str) -> str:
        if self.writes_in_folder:
            return f"raw/{item}/{self.name}.out"
        return f"out/{self.name}{'-' + item if self.each else ''}.txt"


@dataclass(frozen=True)
class Task:
    step: Step = field(compare=False)
    name: str
    item: str

    @property
    def output(self) -> str:
        return self.step.output(self.item)


def task_of(step: Step, item: str = "") -> Task:
    return Task(step, f"{step.name}/{item}" if item else step.name, item)


class RandomStudy:
    def __init__(self, folder: Path, rng: random.Random) -> None:
        self.folder, self.rng = folder, rng
        self.env = {"USED": "0", "UNUSED": "0"}
        self.rows: dict[str, dict[str, int]] = {}
        self.pieces = ["p1", "p2"]
        self.excluded: list[str] = []
        self.setup = 0
        self.steps: list[Step] = []
        self._count = 0
        for name in ("raw/shared", "raw/extra"):
            self.write(name, "0\n#0\n")
        for item in ("a", "b"):
            self.add_item(item)
        if rng.random() < 0.5:
            self.steps.append(Step("list", None, [], [], [], False, False, False, False, False,
                                   {"compare_outputs": rng.random() < 0.7}))
        for number in range(rng.randint(2, 4)):
            self.steps.append(self._random_step(f"s{number}"))
        self.save()

    def _random_step(self, name: str) -> Step:
        def chance(p: float) -> bool:
            return self.rng.random() < p

        each = self.rng.choice(["s", "s", None] + ["piece"] * 2 * self.has_list)
        earlier = [step for step in self.steps if not step.is_list]
        reads = [file for file in ["raw/shared", "raw/extra"] + ["raw/$s.one"] * (each == "s") if chance(0.5)]
        keys: dict[str, object] = {key: True for key in ("compare_outputs", "fresh_outputs", "resumable")
                                   if chance(0.35)}
        if chance(0.4):
            keys["params"] = [f"LATE_{name}"]
            self.env[f"LATE_{name}"] = "0"
        if chance(0.2):
            keys["code"] = f"bin/{name}.*"
        return Step(name, each, reads=reads, undeclared=[file for file in reads if file == "raw/extra"],
                    after=self.rng.sample(earlier, min(len(earlier), self.rng.choice([0, 1, 1, 2]))),
                    reads_folder=each == "s" and chance(0.5), declares_parents=chance(0.6),
                    writes_in_folder=each == "s" and chance(0.4), uses_column=each == "s" and chance(0.5),
                    uses_env=chance(0.5), keys=keys)

    @property
    def has_list(self) -> bool:
        return bool(self.steps) and self.steps[0].is_list

    def next_number(self) -> int:
        self._count += 1
        return self._count

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)

    def read(self, name: str) -> str | None:
        path = self.folder / name
        return path.read_text() if path.is_file() else None

    def add_item(self, item: str) -> None:
        self.rows[item] = {"used": 0, "unused": 0}
        for name in (f"raw/{item}.one", f"raw/{item}/x.txt"):
            if self.read(name) is None:
                self.write(name, f"{item}\n#0\n")

    # The tasks.

    def tasks(self, pieces: list[str] | None = None) -> list[Task]:
        if pieces is None:
            pieces = [piece for piece in self.pieces if piece not in self.excluded]
        items = {"s": list(self.rows), "piece": pieces, None: [""]}
        return [task_of(step, item) for step in self.steps for item in items[step.each]]

    def parents(self, task: Task, tasks: list[Task]) -> list[Task]:
        """Those whose outputs it reads, which leaves out the list."""
        return [other for step in task.step.after for other in tasks
                if other.step is step and (step.each != task.step.each or other.item == task.item)]

    def raw_files(self, task: Task) -> list[str]:
        if task.step.is_list:
            return ["raw/pieces"]
        files = [name.replace("$s", task.item) for name in task.step.reads]
        if task.step.reads_folder:
            files += sorted(glob.glob(f"raw/{task.item}/*.txt", root_dir=self.folder))
        return files

    def expected(self, task: Task, parents: list[str]) -> str:
        """What the task would write now, if its parents had written this."""
        step = task.step
        if step.is_list:
            return "".join(f"{piece}\n" for piece in self.pieces)
        words = [f"t{step.token}", f"w{step.workdir}"] + [task.item] * bool(task.item)
        words += [f"c{self.rows[task.item]['used']}"] if step.uses_column else []
        words += [f"e{self.env['USED']}"] * step.uses_env
        for text in [self.read(name) or "" for name in self.raw_files(task)] + parents:
            words += [row for row in text.splitlines() if not row.startswith("#")]
        return f"v{step.script_token}({self.env.get('LATE_' + step.name, '')} {' '.join(words)})\n"

    # The workflow file.

    def _command(self, step: Step) -> str:
        words = [f"t{step.token}", '"${PWD##*/}"'] + [f'"${step.each}"'] * bool(step.each)
        words += ['"c$s_used"'] * step.uses_column + ['"e$USED"'] * step.uses_env
        words += [f'"../{name}"' for name in step.reads] + ['"../raw/$s"/*.txt'] * step.reads_folder
        for parent in step.after:
            if parent.each in (None, step.each):
                words.append(f'"../{parent.output(f"${parent.each}")}"')
            else:
                words.append(f'$(while read -r from item; do [ $from != {parent.name} ] || '
                             f'echo "../{parent.output("$item")}"; done < "$PACKRUN_DONE")')
        make = "cat ../raw/pieces" if step.is_list else f"../bin/{step.name}.sh {' '.join(words)}"
        output, saved = "../" + step.output(f"${step.each}"), '"../saved/${PACKRUN_TASK//\\//-}"'
        return f"""echo "$PACKRUN_TASK" >> ../ran  # {step.comment}
            [ -n "${{PACKRUN_RESUME:-}}" ] && [ -s {saved} ] || {{ : > {saved}; {make} > {saved}; }}
            echo half > "{output}"
            if [ -e "../trap/$PACKRUN_TASK.fail" ]; then exit 1; fi
            if [ -e "../trap/$PACKRUN_TASK.hold" ]; then touch ../held; sleep 600; fi
            echo "$(< {saved})" > "{output}"; : > {saved}"""

    def declared_parents(self, step: Step) -> list[Step]:
        """Those whose outputs are among its inputs, by name or in its subject's folder."""
        return [parent for parent in step.after if step.declares_parents and parent.each in (None, step.each)]

    def _table(self, step: Step) -> dict[str, object]:
        inputs = ["raw/pieces"] * step.is_list + [name for name in step.reads if name not in step.undeclared]
        inputs += ["raw/$s"] * step.reads_folder
        inputs += [parent.output(f"${parent.each}") for parent in self.declared_parents(step)]
        return {"run": self._command(step), "inputs": inputs, "outputs": step.output(f"${step.each}"),
                "after": [parent.name for parent in step.after], "workdir": f"w{step.workdir}",
                "memory": "20M", **({"each": step.each} if step.each else {}), **step.keys}

    def script(self, step: Step) -> str:
        return SCRIPT.format(comment=step.script_comment, token=f"v{step.script_token}",
                             variable=f"LATE_{step.name}")

    def save(self) -> None:
        tables: dict[str, dict[str, object]] = {"env": dict(self.env), "items.s": {"table": "s.tsv"}}
        if self.has_list:
            tables["items.piece"] = {"after": "list", "lines": "out/list.txt", "exclude_file": "excluded"}
        tables.update({f"steps.{step.name}": self._table(step) for step in self.steps})
        self.write("study.toml", (f'setup = ": {self.setup}"\n' if self.setup else "") + "".join(
            f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in tables.items()))
        self.write("s.tsv", "id\tused\tunused\n" + "".join(
            f"{item}\t{row['used']}\t{row['unused']}\n" for item, row in self.rows.items()))
        self.write("raw/pieces", "".join(f"{piece}\n" for piece in self.pieces))
        self.write("excluded", "".join(f"{piece}\n" for piece in ["# none", *self.excluded]))
        (self.folder / "saved").mkdir(exist_ok=True)
        for step in self.steps:
            self.write(f"bin/{step.name}.sh", self.script(step))
            (self.folder / f"bin/{step.name}.sh").chmod(0o755)

    # Edits. Each returns what it did.

    def edit_raw_file(self, read_by: list[Task] | None = None, spare: list[Task] | None = None) -> str:
        names = {name for task in read_by or self.tasks() for name in self.raw_files(task)} - {"raw/pieces"}
        names -= {name for step in self.steps for name in step.undeclared}
        names -= {name for task in spare or [] for name in self.raw_files(task)}
        name = self.rng.choice(sorted(names or {"raw/shared"}))
        path = self.folder / name
        before, rows = path.stat(), path.read_text().splitlines()
        line = self.rng.randrange(2)
        rows[line] = rows[line][:-1] + self.rng.choice("012")
        path.write_text("\n".join(rows) + "\n")
        if same_time := self.rng.random() < 0.5:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return f"wrote {rows} to {name}{', keeping its time' * same_time}"

    def edit_folder(self) -> str:
        path = self.folder / "raw" / self.rng.choice(list(self.rows)) / "y.txt"
        path.unlink() if path.exists() else path.write_text("y\n#0\n")
        return f"toggled {path.relative_to(self.folder)}"

    def edit_step(self) -> str:
        step = self.rng.choice(self.steps)
        part = self.rng.choice(["token", "comment", "script_comment", "workdir"] + ["script_token"] * 2)
        setattr(step, part, 1 - getattr(step, part))
        return f"changed {part} of {step.name}"

    def edit_env(self) -> str:
        late = f"LATE_{self.rng.choice(self.steps).name}"
        name = self.rng.choice(["USED", "UNUSED", f"NEW{self.next_number()}"] + [late] * 3)
        self.env[name] = "1" if self.env.get(name) == "0" else "0"
        return f"set {name} to {self.env[name]}"

    def edit_row(self) -> str:
        item, column = self.rng.choice("abc"), self.rng.choice(["used", "unused", None])
        if item not in self.rows:
            self.add_item(item)
        elif column:
            self.rows[item][column] ^= 1
        elif len(self.rows) > 1:
            del self.rows[item]
        return f"made the rows {self.rows}"

    def edit_pieces(self) -> str:
        names, piece = self.rng.choice([self.pieces, self.excluded]), self.rng.choice(["p2", "p3"])
        names.remove(piece) if piece in names else names.append(piece)
        return f"made the pieces {self.pieces} less {self.excluded}"

    def edit_setup(self) -> str:
        self.setup = self.next_number()
        return "changed setup"

    def edit(self) -> str:
        edits = [self.edit_raw_file] * 4 + [self.edit_step] * 4 + [self.edit_env, self.edit_row] * 2
        edits += [self.edit_folder, self.edit_setup] + [self.edit_pieces] * 3 * self.has_list
        story = self.rng.choice(edits)()
        self.save()
        return story

"""A folder with a workflow in it, used as a person would."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .programs import PACKRUN, PATIENCE, Process, Result, base_environment, wait_for


class Study:
    """Commands run in `folder`, with `env`. The workflow is always `study.toml`."""

    file = "study.toml"

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.state = folder / "study.packrun"
        self.env = base_environment()
        self._started: list[Process] = []

    def write(self, name: str, text: str, executable: bool = False) -> Path:
        """Writes `text` less its common indent and leading blank lines."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if executable:
            path.chmod(0o755)
        return path

    def library(self, name: str, source: str) -> Path:
        """Compiles C source into a library for LD_PRELOAD."""
        path = self.folder / f"{name}.so"
        self.spawn("cc", "-shared", "-fPIC", "-o", path, self.write(f"{name}.c", source)).wait()
        return path

    def workflow(self, text: str) -> Path:
        return self.write(self.file, text)

    def lines(self, name: str) -> list[str]:
        """Empty if the file is missing."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def spawn(self, *command: object, env: Mapping[str, str] | None = None, stdin: str = "") -> Process:
        """Starts any program. It is killed when the test ends."""
        self._started.append(Process(command, self.folder, {**self.env, **(env or {})}, stdin))
        return self._started[-1]

    def packrun(self, *words: object, expect: int | None = 0, env: Mapping[str, str] | None = None,
                timeout: float = PATIENCE) -> Result:
        """`packrun WORDS`, which must exit with `expect` unless that is None."""
        process = self.spawn(PACKRUN, *words, env=env)
        result = process.wait(expect, timeout)
        self._started.remove(process)
        process.close()
        return result

    def run(self, *flags: object, expect: int | None = 0, env: Mapping[str, str] | None = None,
            timeout: float = PATIENCE) -> Result:
        return self.packrun("run", self.file, *flags, expect=expect, env=env, timeout=timeout)

    def start(self, *flags: object, env: Mapping[str, str] | None = None) -> Process:
        """`packrun run`, in the background."""
        return self.spawn(PACKRUN, "run", self.file, *flags, env=env)

    def status(self) -> Any:
        return json.loads(self.packrun("status", self.file, "--json").stdout)

    def counts(self) -> dict[str, int]:
        """The states that some task is in: `{"done": 3, "failed": 1}`."""
        return {state: count for state, count in self.status()["counts"].items() if count}

    def tasks(self) -> dict[str, dict[str, Any]]:
        """The rows of `tasks --json`, by task name."""
        return {row["task"]: row for row in json.loads(self.packrun("tasks", self.file, "--json").stdout)}

    def log(self, task: str) -> str:
        return self.packrun("log", self.file, task).stdout

    def wait_for_file(self, name: str) -> Path:
        wait_for((self.folder / name).exists, name)
        return self.folder / name

    def wait_for_lines(self, name: str, count: int = 1) -> list[str]:
        wait_for(lambda: len(self.lines(name)) >= count, f"{count} lines in {name}")
        return self.lines(name)

    def wait_for_count(self, state: str, count: int = 1) -> None:
        """Until the state folder shows at least `count` tasks in `state`."""
        def reached() -> bool:
            result = self.packrun("status", self.file, "--json", expect=None)
            return result.returncode == 0 and bool(json.loads(result.stdout)["counts"][state] >= count)

        wait_for(reached, f"{count} tasks {state}")

    def close(self) -> None:
        for process in self._started:
            process.close()

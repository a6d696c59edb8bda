"""What the benchmarks share: their options, their tables, and running programs under measurement.

A benchmark is a script that ends in `common.main(first, second)`. Each measure takes a Bench and yields
Rows. With --write, its table replaces what a page in docs/ has between `<!-- measured: SCRIPT MEASURE -->`
and `<!-- end -->`.
"""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]

T = TypeVar("T")
Command = Sequence[object]


@dataclass(frozen=True)
class Row:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None


class Missing(Exception):
    """Something that a measure needs is not on this machine."""


@dataclass(frozen=True)
class Bench:
    packrun: Path
    quick: bool
    folder: Path  # Empty, and removed after the measure.

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def workflow(self, text: str) -> Path:
        """Writes a workflow file in a new folder, so it has no state yet."""
        file = Path(tempfile.mkdtemp(dir=self.folder)) / "bench.toml"
        file.write_text(textwrap.dedent(text))
        return file


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The caller's, less any batch job: the benchmarks measure this machine alone."""
    foreign = ("SLURM_", "PBS_", "PMI_", "PMIX_", "MAKEFLAGS")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {**kept, "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", **(extra or {})}


def descendants(pid: int) -> list[int]:
    """The process itself comes first."""
    found = [pid]
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            for child in (thread / "children").read_text().split():
                found += descendants(int(child))
    return found


class Running:
    """A program in the background. Leaving the `with` block kills it and its descendants."""

    def __init__(self, command: Command, folder: Path | None = None,
                 env: Mapping[str, str] | None = None) -> None:
        self._words = [str(word) for word in command]
        self._output = tempfile.TemporaryFile("a+b")
        self.started = time.time()
        self._child = subprocess.Popen(self._words, cwd=folder, env=environment(env), stdout=self._output,
                                       stderr=self._output, stdin=subprocess.DEVNULL)
        self.pid = self._child.pid

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._output.close()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def output(self) -> str:
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait(self) -> float:
        """Seconds from its start to its successful end."""
        if self._child.wait() != 0:
            raise self._failure(f"exited {self._child.returncode}")
        return time.time() - self.started

    def wait_until(self, condition: Callable[[], object], poll: float = 0.02, patience: float = 300) -> None:
        deadline = time.monotonic() + patience
        while not condition():
            if (not self.alive or time.monotonic() > deadline) and not condition():
                raise self._failure("never got as far as the benchmark expects")
            time.sleep(poll)

    def kill(self) -> None:
        if self.alive:
            for pid in descendants(self.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._child.wait()

    def _failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{shlex.join(self._words)} {what}:\n{self.output[-3000:]}")


def timed(command: Command, folder: Path | None = None, env: Mapping[str, str] | None = None) -> float:
    with Running(command, folder, env) as running:
        return running.wait()


def output_of(command: Command, folder: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    with Running(command, folder, env) as running:
        running.wait()
        return running.output


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Confines the programs started inside to the same few cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < count:
        raise Missing(f"{count} cores")
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else os.uname().machine}, {len(os.sched_getaffinity(0))} cores"


def table(rows: Sequence[Row]) -> str:
    columns = 3 if any(row.target for row in rows) else 2
    verdict = {None: "", True: ": met", False: ": **missed**"}
    lines = [["Measure", "Result", "Target"], ["---"] * 3]
    lines += [[row.measure, row.value, row.target + verdict[row.met]] for row in rows]
    return "".join(f"| {' | '.join(line[:columns])} |\n" for line in lines)


def write_block(name: str, text: str, docs: Path = ROOT / "docs") -> None:
    block = re.compile(rf"(<!-- measured: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    pages = [page for page in sorted(docs.glob("*.md")) if block.search(page.read_text())]
    if not pages:
        raise RuntimeError(f"no page in {docs} has `<!-- measured: {name} -->` and `<!-- end -->`")
    for page in pages:
        page.write_text(block.sub(lambda match: match[1] + text + match[2], page.read_text()))


def main(*measures: Callable[[Bench], Iterable[Row]]) -> None:
    """Exits 1 if a measure failed. A missed target is a result, not a failure."""
    script = Path(sys.argv[0])
    by_name = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(by_name)} (default: all)")
    parser.add_argument("--packrun", type=Path, default=os.environ.get("PACKRUN", ROOT / "build" / "packrun"),
                        help="the program to measure (default: $PACKRUN, else build/packrun)")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small sizes, to see that the benchmark works")
    size.add_argument("--write", action="store_true", help="put the tables in docs/")
    options = parser.parse_args()
    if unknown := [name for name in options.measures if name not in by_name]:
        parser.error(f"no measure named {unknown[0]}; there are {', '.join(by_name)}")

    failed = False
    for name in options.measures or by_name:
        print(f"## {script.stem} {name}\n", flush=True)
        start = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="packrun-bench-") as folder:
                rows = list(by_name[name](Bench(options.packrun.absolute(), options.quick, Path(folder))))
            print(f"{table(rows)}\n({time.monotonic() - start:.0f} s)\n", flush=True)
            if options.write:
                origin = f"`bench/{script.name} {name}` on {hardware()}."
                write_block(f"{script.stem} {name}", f"\n{table(rows)}\n{origin}\n\n")
        except Missing as what:
            print(f"not measured: needs {what}\n", flush=True)
        except Exception:  # The other measures are still worth having.
            traceback.print_exc()
            failed = True
    sys.exit(int(failed))

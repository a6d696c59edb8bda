"""The state folder on failing disks, damaged, and read by other programs.

A full disk is a real, small tmpfs. Quotas, I/O errors and stale handles are injected into the real program's
system calls by strace.
"""

import contextlib
import ctypes
import io
import re
import shutil
import struct
from pathlib import Path
from typing import Any

import h5py
import pytest
from harness import PACKRUN, ROOT, Process, Study, require

PAGE = (ROOT / "docs" / "state-format.md").read_text()

LEDGER = """
    [items.n]
    lines = "ids.txt"

    [steps.work]
    each = "n"
    run = 'echo "$n" >> ledger'
"""


def list_ids(study: Study, count: int) -> None:
    study.write("ids.txt", "".join(f"{n}\n" for n in range(1, count + 1)))


@pytest.fixture
def half_done(study: Study) -> Study:
    """Tasks 1 to 3 are done, and 4 to 6 are new."""
    study.workflow(LEDGER)
    list_ids(study, 3)
    study.run()
    list_ids(study, 6)
    return study


def finishes_without_repeating_earlier_work(study: Study) -> None:
    assert study.counts()["done"] >= 3
    assert "damaged" not in study.run().stderr
    assert study.counts() == {"done": 6}
    assert [study.lines("ledger").count(n) for n in "123"] == [1, 1, 1]


def traced(study: Study, faults: list[str], *words: str) -> Process:
    require("strace")
    return study.spawn("strace", "-f", "-qq", "-o", "trace", *faults, PACKRUN, *words, study.file)


def contents(folder: Path) -> dict[Path, tuple[int, bytes]]:
    return {path: (path.stat().st_mtime_ns, path.read_bytes() if path.is_file() else b"")
            for path in [folder, *folder.rglob("*")]}


def only_journal(study: Study) -> Path:
    [journal] = (study.state / "journals").iterdir()
    return journal


def xxh3(data: bytes, seed: int) -> int:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    return int(function(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def checksum(data: bytes, seed: int = 0) -> int:
    return xxh3(data, seed) & 0xFFFFFFFF


def frames(journal: Path) -> list[tuple[int, bytes]]:
    """Each frame's offset and payload, read as the page describes them."""
    data, run, found, offset = journal.read_bytes(), int(journal.stem, 16), [], 16
    assert data[:16] == b"packrunJ" + struct.pack("<II", 2, checksum(data[:12], run))
    while offset < len(data):
        length, of_payload, of_head = struct.unpack_from("<III", data, offset)
        found.append((offset, data[offset + 12:offset + 12 + length]))
        assert of_payload == checksum(found[-1][1])
        assert of_head == checksum(data[offset:offset + 8], run ^ offset)
        offset += 12 + length
    return found


def kind_of(record: str) -> bytes:
    return bytes([127, int(re.findall(rf"\| (\d+) \| `{record}`", PAGE)[0])])


def flip_byte(file: Path, offset: int) -> None:
    data = bytearray(file.read_bytes())
    data[offset] ^= 0xFF
    file.write_bytes(data)


def tables(study: Study) -> dict[str, Any]:
    """Runs the page's Python."""
    names: dict[str, Any] = {}
    with contextlib.chdir(study.folder), contextlib.redirect_stdout(io.StringIO()):
        exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], names)
    return names


def test_the_page_reads_the_checkpoint_and_names_every_column(study: Study) -> None:
    study.workflow("""
        [items.id]
        list = ["007", "7", "1e3", "NA", "脊髄"]

        [steps.work]
        each = "id"
        memory = "64M"
        retries = 1
        run = '[[ $id != NA ]] || exit 3'
    """)
    study.run(expect=1)
    read = tables(study)
    tasks, attempts, runs = read["tasks"], read["attempts"], read["runs"]
    assert dict(zip(tasks["item"], tasks.state)) == {
        "007": "done", "7": "done", "1e3": "done", "NA": "failed", "脊髄": "done"}
    failures = attempts[attempts.ending == "failed"]
    assert failures[["task", "attempt", "exit_code"]].values.tolist() == [
        ["work/NA", 1, 3], ["work/NA", 2, 3]]
    assert set(attempts.memory_budget) == {64 << 20}
    assert list(attempts.task[tasks.last_attempt]) == list(tasks.task)
    assert runs[["run", "exit_status", "journal_read"]].values.tolist() == [
        [only_journal(study).stem, 1, only_journal(study).stat().st_size]]

    for name in ("tasks", "attempts", "runs"):
        section = PAGE.split(f"### `/{name}`")[1].split("\n#")[0]
        documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
        assert sorted(documented) == sorted(read[name].columns)
    dump = study.spawn("bash", "-c", re.findall(r"^h5dump .*", PAGE, re.MULTILINE)[0]).wait().stdout
    assert "work/007" in dump and "failed" in dump


def test_the_files_are_laid_out_as_the_page_says(half_done: Study) -> None:
    kinds = [payload[:2] for _, payload in frames(only_journal(half_done)) if payload]
    assert (kinds[0], kinds[-1]) == (kind_of("RunStarted"), kind_of("RunEnded"))
    assert kinds.count(kind_of("Ended")) == 3
    data = (half_done.state / "checkpoint.h5").read_bytes()
    assert data[:24] == b"packrunC" + struct.pack("<IIQ", 2, checksum(data[:12]), xxh3(data[512:], 0))


@pytest.mark.parametrize("lost", ["checkpoint.h5", "journals"])
def test_the_checkpoint_and_the_journals_are_each_enough(half_done: Study, lost: str) -> None:
    (half_done.state / lost).rename(half_done.folder / "elsewhere")
    finishes_without_repeating_earlier_work(half_done)
    assert len(tables(half_done)["attempts"]) == 6


@pytest.mark.parametrize("spare_pages", [0, 1, 2, 3, 5])
def test_a_full_disk_exits_74_and_loses_nothing(half_done: Study, spare_pages: int) -> None:
    if half_done.spawn("unshare", "-rm", "true").wait(None).returncode != 0:
        pytest.skip("needs user namespaces")
    half_done.write("fill-and-run", """
        set -e
        cp -a study.packrun saved
        mount -t tmpfs -o size=1M tmpfs study.packrun
        cp -a saved/. study.packrun
        free=$(df -B1 --output=avail study.packrun | tail -1)
        head -c $((free - $1 * 4096)) /dev/zero > study.packrun/filler
        packrun run study.toml || status=$?
        rm study.packrun/filler
        cp -a study.packrun afterwards
        exit "$status"
    """)
    error = half_done.spawn("unshare", "-rm", "bash", "fill-and-run", spare_pages).wait(74).stderr
    assert re.search(r"study\.packrun/\S+: No space left on device", error), error
    shutil.rmtree(half_done.state)
    (half_done.folder / "afterwards").rename(half_done.state)
    assert not list(half_done.state.glob("*.tmp"))
    finishes_without_repeating_earlier_work(half_done)


def test_a_limit_on_file_size_exits_74(half_done: Study) -> None:
    error = half_done.spawn("bash", "-c", "ulimit -f 8 && exec packrun run study.toml").wait(74).stderr
    assert "checkpoint.h5: File too large" in error
    finishes_without_repeating_earlier_work(half_done)


@pytest.mark.parametrize(("calls", "error", "words"), [
    ("fdatasync", "EDQUOT", "Disk quota exceeded"),
    ("fsync", "EIO", "Input/output error"),
    ("pwrite64", "EDQUOT", "Disk quota exceeded"),  # HDF5's own writes.
    ("/^rename", "EIO", "Input/output error"),
    ("/^link", "EDQUOT", "Disk quota exceeded"),
])
def test_a_quota_or_io_error_exits_74(half_done: Study, calls: str, error: str, words: str) -> None:
    said = traced(half_done, ["-e", f"inject={calls}:error={error}"], "run").wait(74).stderr
    assert re.search(rf"study\.packrun\S*: {words}", said), said
    finishes_without_repeating_earlier_work(half_done)


def test_a_journal_that_fails_in_the_background_stops_the_run_and_its_tasks(study: Study) -> None:
    study.workflow("""
        [steps.first]
        run = "echo first >> ledger"

        [steps.endless]
        after = "first"
        run = "echo $$ > pid; [[ -e stop ]] || exec sleep 1000"
    """)
    run = study.start()
    study.wait_for_count("done")
    [task] = study.wait_for_lines("pid")
    limit = only_journal(study).stat().st_size
    study.spawn("prlimit", "--pid", run.pid, f"--fsize={limit}").wait()
    run.wait(74)
    assert not Path(f"/proc/{task}").exists()
    study.write("stop", "")
    study.run()
    assert study.lines("ledger") == ["first"]


@pytest.mark.parametrize("call", ["openat", "pread64"])
def test_a_stale_handle_is_tried_again_at_any_read(half_done: Study, call: str) -> None:
    shutil.rmtree(half_done.state / "journals")
    for number in (1, 2, 3, 4, 5, 6, 12):
        faults = ["-P", str(half_done.state / "checkpoint.h5"),
                  "-e", f"inject={call}:error=ESTALE:when={number}"]
        result = traced(half_done, faults, "tasks", "--csv").wait()
        assert (result.stdout.count(",done,"), result.stderr) == (3, "")
        assert number > 4 or "INJECTED" in (half_done.folder / "trace").read_text()


def test_a_checkpoint_that_cannot_be_read_is_not_replaced(half_done: Study) -> None:
    checkpoint = half_done.state / "checkpoint.h5"
    shutil.rmtree(half_done.state / "journals")
    before = checkpoint.read_bytes()
    # The fourth opening is HDF5's, after the checksum was found right.
    faults = ["-P", str(checkpoint), "-e", "inject=openat:error=EIO:when=4"]
    assert f"cannot read {checkpoint}: Input/output error" in traced(half_done, faults, "run").wait(74).stderr
    assert checkpoint.read_bytes() == before
    finishes_without_repeating_earlier_work(half_done)


def test_nothing_asks_for_a_file_lock(half_done: Study) -> None:
    traced(half_done, ["-e", "trace=flock,fcntl", "-e", "inject=flock:error=ENOLCK"], "run").wait()
    assert not re.search(r"flock\(|SETLK", (half_done.folder / "trace").read_text())
    assert half_done.counts() == {"done": 6}


def test_a_torn_tail_is_dropped_quietly(half_done: Study) -> None:
    journal = only_journal(half_done)
    last_result = [offset for offset, payload in frames(journal) if payload[:2] == kind_of("Ended")][-1]
    journal.write_bytes(journal.read_bytes()[:last_result + 20])
    (half_done.state / "checkpoint.h5").unlink()
    assert "damaged" not in half_done.run().stderr
    assert half_done.counts() == {"done": 6}
    assert len(half_done.lines("ledger")) == 7


def test_damage_in_a_journal_is_named_and_costs_only_its_record(half_done: Study) -> None:
    journal = only_journal(half_done)
    first_result = [offset for offset, payload in frames(journal) if payload[:2] == kind_of("Ended")][0]
    flip_byte(journal, first_result + 20)
    (half_done.state / "checkpoint.h5").unlink()
    status = half_done.packrun("status", half_done.file)
    assert journal.name in (status.stdout + status.stderr).replace("\n", "").replace(" ", "")
    assert half_done.run().stderr.count(f"{journal}: warning: bytes {first_result} to ") == 1
    assert half_done.counts() == {"done": 6}
    assert len(half_done.lines("ledger")) == 7


@pytest.mark.parametrize("harm", ["flipped", "cut", "edited"])
def test_a_damaged_checkpoint_is_named_and_rebuilt(half_done: Study, harm: str) -> None:
    checkpoint = half_done.state / "checkpoint.h5"
    if harm == "flipped":
        flip_byte(checkpoint, checkpoint.stat().st_size // 2)
    elif harm == "cut":
        checkpoint.write_bytes(checkpoint.read_bytes()[:3000])
    else:
        with h5py.File(checkpoint, "r+") as file:
            file["tasks/item"][0] = b"9"
    damaged = checkpoint.read_bytes()
    assert half_done.run().stderr.count(f"{checkpoint}: warning: the checkpoint is damaged") == 1
    assert (half_done.state / "checkpoint.h5.damaged").read_bytes() == damaged
    assert len(tables(half_done)["attempts"]) == 6
    finishes_without_repeating_earlier_work(half_done)


def test_a_damaged_claim_is_named_and_passed_over(half_done: Study) -> None:
    claim = max((half_done.state / "claims").iterdir())
    flip_byte(claim, 20)
    assert f"{claim} is damaged" in half_done.run().stderr
    assert half_done.counts() == {"done": 6}
    assert len(half_done.lines("ledger")) == 6


@pytest.mark.parametrize("kind", ["checkpoint", "journal"])
def test_a_newer_format_is_refused_untouched(half_done: Study, kind: str) -> None:
    if kind == "checkpoint":
        file, start, seed = half_done.state / "checkpoint.h5", b"packrunC\3\0\0\0", 0
    else:
        file, start, seed = half_done.state / "journals" / f"{7:016x}.journal", b"packrunJ\3\0\0\0", 7
    file.write_bytes(start + struct.pack("<I", checksum(start, seed)) + b"what a later version writes")
    before = contents(half_done.state)
    for command in ("run", "check", "status", "tasks"):
        error = half_done.packrun(command, half_done.file, expect=2).stderr
        assert f"{file}: error: a newer packrun wrote this in state format 3" in error
    assert contents(half_done.state) == before
    assert len(half_done.lines("ledger")) == 3


def test_the_commands_that_show_progress_write_nothing(half_done: Study) -> None:
    before = contents(half_done.state)
    for words in (["status"], ["tasks"], ["check"], ["why", "work/1"], ["log", "work/1"]):
        half_done.packrun(words[0], half_done.file, *words[1:])
    assert contents(half_done.state) == before

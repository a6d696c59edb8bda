"""State folders that earlier versions wrote. tests/fixtures/make-state tells their story."""

import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, Study

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture(params=sorted(FIXTURES.glob("state-*")), ids=lambda fixture: fixture.name)
def old(study: Study, request: pytest.FixtureRequest) -> Study:
    """At another path, and with other file times, than where it ran."""
    shutil.copytree(request.param, study.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (study.folder / "state").rename(study.state)
    return study


def format_of(state: Path) -> int:
    return int.from_bytes((state / "checkpoint.h5").read_bytes()[8:12], "little")


def test_the_current_format_has_a_fixture(study: Study) -> None:
    study.workflow('[steps.work]\nrun = "true"')
    study.run()
    assert format_of(FIXTURES / f"state-{format_of(study.state)}" / "state") == format_of(study.state)


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_it_shows_what_it_showed_then(old: Study, with_checkpoint: bool) -> None:
    if not with_checkpoint:
        (old.state / "checkpoint.h5").unlink()
    assert old.packrun("tasks", old.file).stderr == ""
    then, now = json.loads((old.folder / "tasks.json").read_text()), old.tasks()
    assert sorted(now) == sorted(row["task"] for row in then)
    for row in then:
        assert row.items() <= now[row["task"]].items()
    assert "measuring 007, aged 30" in old.log("measure/007")


def test_it_resumes_with_only_the_unfinished_tasks(old: Study) -> None:
    (old.folder / "break-broken").unlink()
    assert "damaged" not in old.run().stderr
    assert sorted(old.lines("ledger")) == ["measure/broken", "refine/broken/1", "refine/broken/2", "summary"]
    assert old.tasks()["measure/broken"]["attempts"] == 3


def test_its_fingerprints_still_notice_changes(old: Study) -> None:
    old.write("in/007.txt", "008\n")
    old.write("subjects.tsv", (old.folder / "subjects.tsv").read_text().replace("41", "42"))
    old.run("--only", "measure", expect=1)
    assert set(old.lines("ledger")) == {"measure/007", "measure/7", "measure/broken"}


def test_it_raises_no_doubt_and_is_watched_file_by_file_from_then_on(old: Study) -> None:
    (old.folder / "break-broken").unlink()
    text = (old.folder / old.file).read_text()
    old.workflow(text.replace('inputs = "in/$subject.txt"', 'inputs = "in/$subject.txt"\ncode = "lib.sh"'))
    old.write("lib.sh", "old")
    assert "warning" not in old.run().stderr
    (old.folder / "ledger").unlink()
    assert "warning" not in old.run().stderr
    assert old.lines("ledger") == []
    old.write("lib.sh", "new")
    assert "measure/007 and 4 other done tasks of its step run again: its code" in old.run().stderr

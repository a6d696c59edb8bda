"""What runs again."""

import os
import shutil

import pytest
from harness import Study

NOTE = 'echo "$PACKRUN_TASK" >> ran'


def again(study, *flags, expect=0):
    """The tasks that one more run starts, which `check --list` must have foreseen."""
    (study.folder / "ran").unlink(missing_ok=True)
    foreseen = study.packrun("check", study.file, "--list", *flags).stdout.split()
    study.said = study.run(*flags, expect=expect).stderr
    assert set(study.lines("ran")) <= set(foreseen)
    return sorted(study.lines("ran"))


def edit(study, old, new, name="study.toml"):
    path = study.folder / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def chain(study):
    """Two subjects through two steps and a summary, all done."""
    study.write("people.tsv", "id\tage\tmem\na\t30\t50M\nb\t40\t50M\n")
    study.write("raw/a", "A")
    study.write("raw/b", "B")
    study.workflow(f"""
        [env]
        MODE = "fast"
        [items.s]
        table = "people.tsv"
        [steps.clean]
        each = "s"
        run = '{NOTE}; cp "raw/$s" "mid/$s"'
        inputs = "raw/$s"
        outputs = "mid/$s"
        memory = "$s_mem"
        [steps.fit]
        each = "s"
        after = "clean"
        run = '{NOTE}; cp "mid/$s" "out/$s"  # first'
        inputs = "mid/$s"
        outputs = "out/$s"
        [steps.sum]
        after = "fit"
        run = '{NOTE}; cat out/* > total'
        outputs = "total"
    """)
    assert len(again(study)) == 5
    return study


def test_what_does_not_matter_runs_nothing(chain):
    chain.write("people.tsv", "id\tsite\tage\tmem\nb\tx\t40\t70M\na\ty\t30\t50M\n")
    edit(chain, 'MODE = "fast"', 'MODE = "fast"\nNEW = "1"')
    edit(chain, 'outputs = "total"', 'outputs = "total"\nmemory = "100M"\nretries = 2')
    edit(chain, "[env]", 'setup = "true"\n[env]')
    os.utime(chain.folder / "raw/a", (1e9, 1e9))
    assert again(chain) == []
    assert "`setup` has changed" in chain.said

    moved = Study(shutil.move(chain.folder, chain.folder.with_name("moved")))
    assert again(moved) == []
    assert moved.counts() == {"done": 5}


def test_jitter_within_a_second_in_a_large_inputs_time_is_no_change(study):
    big = study.write("big", "x" * (2 << 20))
    study.workflow(f"[steps.work]\nrun = '{NOTE}'\ninputs = 'big'")
    os.utime(big, (1e9, 1e9 + 0.1))
    again(study)
    os.utime(big, (1e9, 1e9 + 0.9))
    assert again(study) == []
    os.utime(big, (1e9, 1e9 + 5))
    assert again(study) == ["work"]


def test_an_edited_command_runs_again_with_its_dependents_and_says_why(chain):
    edit(chain, "# first", "# second")
    assert "its `run` changed" in chain.packrun("check", chain.file).stdout
    assert again(chain) == ["fit/a", "fit/b", "sum"]
    assert "fit/a and 1 other done task of its step run again: its `run` changed" in chain.said
    assert "`run` changed" in chain.packrun("why", chain.file, "fit/b").stdout
    assert again(chain) == []


def test_a_changed_value_runs_again(chain):
    assert again(chain, "--set", "MODE=fast") == []
    assert len(again(chain, "--set", "MODE=slow")) == 5
    assert "MODE changed" in chain.said
    edit(chain, "a\t30", "a\t31", "people.tsv")
    assert again(chain, "--set", "MODE=slow") == ["clean/a", "fit/a", "sum"]


def test_a_changed_input_runs_again(chain):
    chain.write("raw/b", "changed")
    assert again(chain) == ["clean/b", "fit/b", "sum"]
    assert "an input changed" in chain.said


def test_deleted_intermediate_files_cost_nothing_until_they_are_needed(chain):
    shutil.rmtree(chain.folder / "mid")
    (chain.folder / "out/a").unlink()
    assert again(chain) == []
    (chain.folder / "total").unlink()
    assert again(chain) == ["clean/a", "fit/a", "sum"]
    assert chain.lines("total") == ["AB"]


def test_items_come_and_go(chain):
    chain.write("raw/c", "C")
    edit(chain, "b\t40", "c\t50", "people.tsv")
    assert again(chain) == ["clean/c", "fit/c", "sum"]
    assert sorted(chain.tasks()) == ["clean/a", "clean/c", "fit/a", "fit/c", "sum"]
    edit(chain, "c\t50", "b\t40", "people.tsv")
    assert again(chain) == ["sum"]
    assert chain.counts() == {"done": 5}


def test_keep_accepts_stale_tasks_for_good(chain):
    edit(chain, "# first", "# second")
    chain.write("raw/a", "changed")
    (chain.folder / "total").unlink()
    assert again(chain, "--keep") == []
    assert again(chain) == []
    edit(chain, "# second", "# third")
    assert again(chain, "--keep", "fit/a") == ["fit/b", "sum"]


def test_rerun_and_only_choose_tasks(chain):
    assert again(chain, "--rerun", "fit/a") == ["fit/a", "sum"]
    assert again(chain, "--rerun", "*/b", "--only", "clean") == ["clean/b"]
    assert again(chain) == ["fit/b", "sum"]
    edit(chain, 'MODE = "fast"', 'MODE = "slow"')
    assert again(chain, "--only", "fit/a") == ["clean/a", "fit/a"]
    assert chain.counts() == {"done": 2, "pending": 3}


@pytest.mark.parametrize("flag", ["--only", "--rerun", "--keep"])
def test_a_pattern_that_matches_nothing_is_refused(chain, flag):
    (chain.folder / "ran").unlink()
    assert "did you mean `clean`?" in chain.run(flag, "claen", expect=2).stderr
    assert chain.lines("ran") == []
    assert chain.counts() == {"done": 5}
    assert again(chain) == []


def test_failed_tasks_are_tried_again_and_a_gather_follows_the_set_that_succeeded(study):
    study.workflow(f"""
        [items.i]
        list = ["007", "7", "1e3", "NA"]
        [steps.work]
        each = "i"
        run = '{NOTE}; [ "$i" != 7 ] || [ -e fixed ]'
        [steps.strict]
        after = "work"
        run = '{NOTE}'
        [steps.lenient]
        after = "work"
        when = "ended"
        run = '{NOTE}; cp "$PACKRUN_DONE" seen'
    """)
    assert len(again(study, expect=1)) == 5
    assert study.counts() == {"done": 4, "failed": 1, "blocked": 1}
    assert study.lines("seen") == ["work\t007", "work\t1e3", "work\tNA"]
    assert again(study, expect=1) == ["work/7"]
    assert study.counts() == {"done": 4, "failed": 1, "blocked": 1}
    study.write("fixed", "")
    assert again(study) == ["lenient", "strict", "work/7"]
    assert study.lines("seen") == ["work\t007", "work\t7", "work\t1e3", "work\tNA"]


def test_items_that_were_read_while_running_are_remembered(study):
    study.workflow(f"""
        [items.s]
        list = ["a", "b"]
        [items.piece]
        per = "s"
        after = "split"
        glob = "pieces/$s/*"
        [steps.split]
        each = "s"
        run = '{NOTE}; touch "pieces/$s/"{{1,2}}'
        outputs = "pieces/$s/1"
        [steps.work]
        each = "piece"
        run = '{NOTE}; [ -e "$piece_path" ]; [ "$piece" != b/2 ] || [ -e fixed ]; touch "$piece_path.out"'
        [steps.merge]
        each = "s"
        after = "work"
        run = '{NOTE}'
    """)
    study.run(expect=1)
    assert study.counts() == {"done": 6, "failed": 1, "blocked": 1}
    moved = Study(shutil.move(study.folder, study.folder.with_name("moved")))
    moved.write("fixed", "")
    assert again(moved) == ["merge/b", "work/b/2"]
    shutil.rmtree(moved.folder / "pieces")
    assert again(moved) == []
    (moved.folder / "ran").unlink(missing_ok=True)
    moved.run("--rerun", "split/a")
    assert sorted(moved.lines("ran")) == ["merge/a", "split/a", "work/a/1", "work/a/2"]
    assert moved.counts() == {"done": 8}

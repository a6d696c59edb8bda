"""The second day of a study: code, inputs, doubts, and the keys that save work."""

import os
import shutil
import signal

import pytest
from harness import Study, wait_for
from test_resume import NOTE, again, edit

LARGE = "x" * (2 << 20)


def doubts(study, *flags):
    """The warnings of `check` about doubts."""
    lines = study.packrun("check", study.file, *flags).stderr.splitlines()
    return [line for line in lines if "in doubt" in line]


def pair(study, first="", second="", top=""):
    study.write("raw", "1\n")
    study.workflow(f"""
        {top}
        [steps.a]
        run = '{NOTE}; cat raw > mid'
        outputs = "mid"
        {first}
        [steps.b]
        after = "a"
        run = '{NOTE}; cat mid > out'
        outputs = "out"
        {second}
    """)
    assert again(study) == ["a", "b"]
    return study


def test_scripts_are_watched_listed_and_can_be_named_or_left_out(study):
    for name in ("fit.sh", "lib/a.sh"):
        study.write(name, "true\n")
    study.workflow(f"""
        [steps.make]
        run = '{NOTE}; date +"# %N" > made.sh'
        outputs = "made.sh"
        compare_outputs = true
        [steps.default]
        after = "make"
        run = '{NOTE}; sh fit.sh; sh made.sh'
        [steps.named]
        run = '{NOTE}; sh fit.sh'
        code = "lib/*.sh"
        [steps.off]
        run = '{NOTE}; sh fit.sh'
        code = []
    """)
    said = study.packrun("check", study.file).stdout
    assert "The code of default: fit.sh\nThe code of named: lib/*.sh\n" in said
    again(study)
    os.utime(study.folder / "fit.sh", (1e9, 1e9))
    assert again(study) == []
    study.write("fit.sh", ": 12\n")
    assert again(study) == ["default"]
    assert "its code changed: fit.sh" in study.said
    study.write("lib/b.sh", "")
    assert again(study) == ["named"]
    (study.folder / "fit.sh").unlink()
    assert again(study) == []
    assert "fit.sh is gone" in doubts(study)[0]


def test_an_edit_during_a_run_is_a_doubt_and_the_next_run_repeats_what_began_before_it(study):
    # work/2 edits the script in place, and only in the first run, where no other task runs beside it.
    study.write("work.sh", "true\n")
    study.workflow(f"""
        [items.i]
        range = "1-3"
        [steps.work]
        each = "i"
        run = 'sh work.sh; {NOTE}; if [ $i = 2 ] && mkdir edited; then echo ": new" > "$(echo work).sh"; fi'
    """)
    assert "2 done tasks are in doubt, such as work/1: its code changed" in study.run("--node-cpus", 1).stderr
    assert study.status()["in_doubt"] == 2
    assert again(study) == ["work/1", "work/2"]
    assert study.status()["in_doubt"] == 0


def test_a_new_name_counts_where_the_text_or_the_code_mentions_it(study):
    study.write("fit.sh", 'echo "${B:-}"\n')
    study.write("rows.csv", "id\nx\n")
    study.workflow(f"""
        [env]
        [items.row]
        table = "rows.csv"
        [steps.text]
        each = "row"
        run = '{NOTE}; echo "${{A:-}} ${{row_age:-}}"'
        [steps.code]
        run = '{NOTE}; sh fit.sh'
    """)
    again(study)
    assert again(study, "--set", "C=1") == []
    edit(study, "[env]", "[env]\nA = 1")
    assert again(study) == ["text/x"]
    assert again(study, "--set", "B=1") == ["code"]
    study.write("rows.csv", "id,age\nx,1\n")
    assert again(study, "--set", "B=1") == ["text/x"]


@pytest.mark.parametrize("place", ["top", "step"])
def test_an_input_that_setup_names_is_watched_and_so_are_the_others(study, place):
    setup = "setup = 'export REF=$PWD/ref'"
    study.write("ref", "1")
    pair(study, "inputs = ['$REF', 'raw']\n" + setup * (place == "step"), top=setup * (place == "top"))
    assert again(study) == [] and doubts(study) == []
    for name in ("ref", "raw"):
        study.write(name, "2")
        assert again(study) == ["a", "b"]
        assert f"an input changed: {name}" in study.said


def test_the_reason_names_the_file_in_a_folder_and_a_deleted_output_hides_no_edit_there(study):
    study.write("data/deep/raw", "1")
    study.write("data/other", "1")
    study.workflow(f"""
        [steps.a]
        run = '{NOTE}; date +%N > data/a'
        outputs = "data/a"
        [steps.b]
        after = "a"
        run = '{NOTE}'
        inputs = "data"
    """)
    again(study)
    (study.folder / "data/a").unlink()
    assert again(study) == []
    study.write("data/deep/raw", "2")
    assert again(study) == ["a", "b"]
    assert "an input changed: data/deep/raw" in study.said
    (study.folder / "data/other").unlink()
    assert again(study) == ["b"]
    assert "a file is gone from data" in study.said


def test_after_a_copy_the_reason_says_that_only_times_differ(study):
    os.utime(study.write("big", LARGE), (1e9, 1e9))
    pair(study, "inputs = ['raw', 'big']")
    assert again(Study(shutil.copytree(study.folder, study.folder.with_name("with-times")))) == []
    copy = Study(shutil.copytree(study.folder, study.folder.with_name("copy"), copy_function=shutil.copyfile))
    assert "only the times of its inputs differ" in copy.packrun("check", copy.file).stdout
    assert again(copy, "--keep") == again(copy) == doubts(copy) == []


def make_unreadable(study):
    (study.folder / "raw").unlink()
    (study.folder / "raw").symlink_to("raw")


@pytest.mark.parametrize("change, task, words", [
    (lambda study: edit(study, "finally = ':'", "finally = ': 2'"), "b", "its `finally` has changed"),
    (lambda study: edit(study, "setup = ':'", "setup = ': 2'"), "a", "`setup` has changed"),
    (lambda study: study.write("mid", "by hand"), "b", "an output of a was changed after it was made: mid"),
    (lambda study: study.write("out", "by hand"), "b", "its output was changed after it was made: out"),
    (make_unreadable, "a", "an input cannot be examined: raw: Too many levels"),
])
@pytest.mark.parametrize("flag", ["--keep", "--rerun"])
def test_a_doubt_is_told_everywhere_until_it_is_settled(study, change, task, words, flag):
    change(pair(study, "inputs = 'raw'", "finally = ':'", "setup = ':'"))
    for _ in range(2):
        assert words in doubts(study)[0]
        assert again(study) == [] and words in study.said
    assert words in study.packrun("why", study.file, task).stdout
    assert words in study.tasks()[task]["doubt"]
    status = study.packrun("status", study.file).stdout
    assert "in doubt. As of 20" in status and "`packrun check study.toml`" in " ".join(status.split())

    if change is make_unreadable and flag == "--rerun":
        (study.folder / "raw").unlink()
        study.write("raw", "1\n")
    again(study, flag, task, flag, "b")
    assert doubts(study) == [] and again(study) == [] and study.status()["in_doubt"] == 0


def test_the_output_of_a_removed_item_is_not_blamed_on_the_task_that_read_it(study):
    study.workflow("""
        [items.s]
        list = ["a", "b"]
        [steps.make]
        each = "s"
        run = "echo $s > o/$s"
        outputs = "o/$s"
        [steps.sum]
        after = "make"
        run = "cat o/* > all"
        inputs = "o"
    """)
    study.run("--only", "make")
    study.run()
    edit(study, '["a", "b"]', '["a"]')
    again(study)
    assert "an input changed" in study.said and "while it ran" not in study.said


def test_a_doubt_names_a_parents_changed_output_before_the_tasks_own(study):
    pair(study).write("mid", "by hand")
    study.write("out", "by hand too")
    assert "an output of a was changed after it was made: mid, and its output" in doubts(study)[0]


def test_a_task_that_ran_again_and_wrote_nothing_is_in_doubt_or_with_fresh_outputs_fails(study):
    edit(pair(study), "cat mid > out", "cat mid > otu")
    assert again(study) == ["b"]
    assert "touched none of its outputs" in study.said and "touched none" in doubts(study)[0]
    edit(study, 'outputs = "out"', 'outputs = "out"\nfresh_outputs = true')
    assert again(study, "--rerun", "b", expect=1) == ["b"]
    assert study.lines(".out.previous") == ["1"]


def test_an_item_at_another_path_is_in_doubt_unless_the_whole_study_moved(study):
    for name in ("old/x", "new/x"):
        study.write(name, name)
    study.workflow(f"[items.s]\nglob = 'old/*'\n[steps.work]\neach = 's'\nrun = '{NOTE}'")
    again(study)
    moved = Study(shutil.move(study.folder, study.folder.with_name("moved")))
    assert doubts(moved) == []
    edit(moved, "old/", "new/")
    assert "its item is at another path" in doubts(moved)[0]


@pytest.mark.parametrize("read_after", ["", "after = 'list'"])
@pytest.mark.parametrize("merge", ['cut -f2 "$PACKRUN_DONE"', "sh merge.sh", "echo"])
@pytest.mark.parametrize("flag", ["--keep", "--rerun"])
def test_a_gather_that_may_read_its_list_is_in_doubt_in_another_order(study, read_after, merge, flag):
    study.write("merge.sh", 'cut -f2 "$PACKRUN_DONE"')
    study.workflow(f"""
        [items.s]
        lines = "list.txt"
        {read_after}
        [steps.list]
        run = "cp names list.txt"
        inputs = "names"
        outputs = "list.txt"
        compare_outputs = true
        [steps.work]
        each = "s"
        run = '{NOTE}'
        [steps.merge]
        after = "work"
        run = '{NOTE}; {merge} > merged'
    """)

    def set_order(text):
        for name in ["names"] if read_after else ["names", "list.txt"]:
            study.write(name, text)

    set_order("a\nb\n")
    study.run()
    for order, flags in [("b\na\n", [flag, "merge"]), ("a\nb\n", [])]:
        set_order(order)
        assert again(study) == []
        doubt = study.tasks()["merge"].get("doubt", "")
        assert ("in another order" in doubt) == bool(doubts(study)) == (merge != "echo")
        assert again(study, *flags) == ["merge"] * ("--rerun" in flags)
        assert bool(doubts(study)) == (merge != "echo" and not flags)


def test_check_suggests_the_keys_that_save_work_and_they_do(study):
    study.write("rows.csv", "id,used,note\nx,1,a\n")
    study.workflow(f"""
        [env]
        LIMIT = "1"
        [items.row]
        table = "rows.csv"
        [steps.a]
        each = "row"
        run = '{NOTE}; yes "$row_used" | head -c 2000000 > mid || :'
        outputs = "mid"
        [steps.b]
        after = "a"
        run = '{NOTE}; echo "$LIMIT"'
        inputs = "mid"
    """)
    again(study)
    assert "give `a` `params`" in study.packrun("check", study.file, "--set", "LIMIT=2").stdout
    assert "give `a` `compare_outputs" in study.packrun("check", study.file, "--rerun", "a").stdout
    edit(study, 'outputs = "mid"', 'outputs = "mid"\nparams = []\ncompare_outputs = true')
    assert again(study, "--rerun", "a") == ["a/x"]
    edit(study, "1,a", "1,b", "rows.csv")
    assert again(study) == []
    assert again(study, "--set", "LIMIT=2") == ["b"]
    edit(study, "params = []", 'params = ["row_note"]')
    edit(study, "1,b", "1,c", "rows.csv")
    assert again(study, "--set", "LIMIT=2") == ["a/x"]
    edit(study, "1,c", "2,c", "rows.csv")
    assert again(study, "--set", "LIMIT=2") == ["a/x", "b"]


@pytest.mark.parametrize("keys, words", [
    ("params = ['LIMT']", "did you mean `LIMIT`?"), ("params = '$LIMIT'", "without its $"),
    ("compare_outputs = true", "needs `outputs`"), ("fresh_outputs = true\noutputs = []", "needs `outputs`")])
def test_a_wrong_key_is_refused(study, keys, words):
    study.workflow(f"[env]\nLIMIT = 1\n[steps.a]\nrun = ':'\n{keys}")
    assert words in study.packrun("check", study.file, expect=2).stderr


def listed(study):
    study.write("rows", "x\ny\n")
    study.write("skip", "")
    study.workflow(f"""
        [items.row]
        after = "list"
        lines = "list.txt"
        exclude_file = "skip"
        [steps.list]
        run = '{NOTE}; cp rows list.txt'
        inputs = "rows"
        outputs = "list.txt"
        compare_outputs = true
        [steps.work]
        each = "row"
        run = '{NOTE}; touch "$row.out"  # first'
        outputs = "$row.out"
        [steps.sum]
        after = "work"
        run = '{NOTE}; cut -f2 "$PACKRUN_DONE" > sum'
        outputs = "sum"
    """)
    return study


def ran_in(study, *flags):
    (study.folder / "ran").unlink(missing_ok=True)
    study.run(*flags)
    return sorted(study.lines("ran"))


def test_a_list_is_compared_row_by_row_and_its_filter_is_watched(study):
    ran_in(listed(study))
    study.write("rows", "x\ny\nz\n")
    assert "2 tasks to run, and more once its items are read" in study.packrun("check", study.file).stdout
    assert ran_in(study) == ["list", "sum", "work/z"]
    study.write("skip", "y\n")
    assert "its filter file skip changed" in study.packrun("check", study.file).stdout
    assert ran_in(study) == ["sum"]
    assert study.lines("sum") == ["x", "z"]
    edit(study, "# first", "# second")
    study.write("rows", "w\nx\ny\nz\n")
    assert ran_in(study, "--keep", "work") == ["list", "sum", "work/w"]
    edit(study, "compare_outputs = true", "")
    assert ran_in(study, "--rerun", "list", "--keep", "work") == ["list"]
    assert ran_in(study) == []


def test_adopt_takes_the_tasks_whose_outputs_exist_and_watches_them(study):
    for name, text in {"list.txt": "x\ny\n", "x.out": "", "sum": "old\n"}.items():
        listed(study).write(name, text)
    assert ran_in(study, "--adopt", "list", "--adopt", "work") == ["sum", "work/y"]
    assert "--adopt took its outputs" in study.packrun("why", study.file, "work/x").stdout
    assert study.counts() == {"done": 4} and ran_in(study) == []
    study.packrun("report", study.file)
    study.write("rows", "x\n")
    edit(study, "# first", "# second")
    assert ran_in(study) == ["list", "sum", "work/x"]


@pytest.mark.parametrize("changed, continues", [("in", False), ("train.sh", False), ("other", True)])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_resumable_task_starts_afresh_when_its_input_or_code_changed(study, changed, continues, how):
    study.write("in", "1")
    study.write("train.sh", 'echo "${PACKRUN_RESUME:-0}" >> starts; [ -e go ] || sleep 600\n')
    study.workflow("[steps.train]\nrun = 'sh train.sh'\ninputs = 'in'\nresumable = true")
    first = study.start()
    study.wait_for_count("running")
    study.wait_for_lines("starts")
    first.signal(how)
    first.wait(None)
    study.write("go", "")
    with (study.folder / changed).open("a") as file:
        file.write("\n")
    study.run()
    assert study.lines("starts") == ["0", str(int(continues))]


@pytest.mark.parametrize("changed", ["in", "train.sh"])
def test_what_keep_let_a_resumable_task_continue_through_stays_accepted(study, changed):
    study.write("in", "1")
    study.write("train.sh", 'echo "${PACKRUN_RESUME:-0}" >> starts; [ -e go ] || sleep 600\n')
    study.workflow("[steps.train]\nrun = 'sh train.sh'\ninputs = 'in'\nresumable = true")
    first = study.start()
    study.wait_for_lines("starts")
    first.signal(signal.SIGTERM)
    first.wait(None)
    study.write("go", "")
    for flags, starts in [(["--keep", "train"], ["0", "1"]), ([], ["0", "1", "0"])]:
        with (study.folder / changed).open("a") as file:
            file.write("\n")
        study.run(*flags)
        study.run()
        assert study.lines("starts") == starts


def test_a_task_that_was_too_long_gets_another_try_once_its_code_changed(study):
    study.write("work.sh", "sleep 600\n")
    study.workflow("[steps.work]\nrun = 'sh work.sh'")
    study.run("--time", "8s", expect=75)
    assert "longer than a whole job" in study.run("--time", "6s", expect=75).stderr
    study.write("work.sh", "true\n")
    study.run("--time", "6s")


def test_a_run_stays_for_the_tasks_that_the_live_one_does_not_want(study):
    study.env["PACKRUN_LEASE"] = "4s"
    study.workflow("""
        [steps.a]
        run = "touch began; until [ -e go ]; do sleep 0.05; done"
        [steps.b]
        after = "a"
        run = "touch b"
    """)
    only = study.start("--only", "a")
    study.wait_for_file("began")
    whole = study.start()
    # A job's log gets its first line of progress after ten seconds, which is more than a lease.
    wait_for(lambda: "0/2 done" in whole.stderr, "the second run to stay or go")
    study.write("go", "")
    only.wait(), whole.wait()
    assert study.counts() == {"done": 2}


def test_the_state_of_another_study_is_refused_but_a_move_is_not(study):
    state = study.folder.with_name("state")
    study.workflow(f"[steps.work]\nrun = '{NOTE}'")
    again(study, "--state", state)
    other = Study(shutil.copytree(study.folder, study.folder.with_name("other")))
    for command in ("check", "run", "submit"):
        assert "another study" in other.packrun(command, other.file, "--state", state, expect=2).stderr
    assert again(other, "--state", shutil.copytree(state, state.with_name("copied"))) == []
    shutil.rmtree(study.folder)
    assert again(other, "--state", state) == []


def test_check_warns_when_tasks_declare_one_output(study):
    study.workflow("""
        [items.lr]
        list = ["a", "b"]
        [items.seed]
        range = "1-3"
        [steps.train]
        each = ["lr", "seed"]
        run = ":"
        outputs = "runs/$lr"
    """)
    assert "train/a,1 and train/a,2 both declare the output runs/a; in all, 4 tasks" in study.packrun(
        "check", study.file).stderr


def test_interrupted_tasks_that_have_code_still_start_first(study):
    study.write("work.sh", f'{NOTE}; [ $i = 1 ] || [ -e go ] || sleep 600\n')
    study.workflow("[items.i]\nrange = '1-3'\n[steps.work]\neach = 'i'\nrun = 'sh work.sh'")
    first = study.start("--node-cpus", 1)
    study.wait_for_lines("ran", 2)
    study.wait_for_count("done")
    first.signal(signal.SIGTERM)
    first.wait(75)
    study.write("go", "")
    study.run("--node-cpus", 1)
    assert study.lines("ran") == ["work/1", "work/2", "work/2", "work/3"]


def test_fresh_outputs_deletes_only_what_the_task_made(study):
    study.write("res/raw", "precious")
    study.workflow("[steps.a]\nrun = 'mkdir res; touch res/a'\noutputs = 'res'\nfresh_outputs = true")
    assert "a: kept .res.old1.previous" in study.run().stderr
    study.run("--rerun", "a")
    study.write("res/notes", "by hand")
    study.run("--rerun", "a")
    assert len(list(study.folder.glob(".res*"))) == 2
    assert study.lines(".res.old1.previous/raw") == ["precious"]
    assert study.lines(".res.old2.previous/notes") == ["by hand"]


def test_fresh_outputs_leaves_a_folder_that_holds_another_tasks_output(study):
    study.workflow("""
        [steps.a]
        run = 'touch res/a'
        outputs = "res/a"
        [steps.b]
        after = "a"
        run = 'cp res/a res/b'
        outputs = "res"
        fresh_outputs = true
        code = "lbi/*.R"
    """)
    warnings = study.packrun("check", study.file).stderr
    assert "leaves res in place" in warnings and "has lbi/*.R, which is no file" in warnings
    study.run()


def test_a_task_is_not_adopted_over_a_parent_that_runs(study):
    listed(study).write("list.txt", "x\ny\n")
    for name in ("x.out", "sum"):
        study.write(name, "")
    assert ran_in(study, "--adopt", "*") == ["sum", "work/y"]


def test_a_second_attempt_that_leaves_a_half_written_folder_alone_is_in_doubt(study):
    study.workflow("""
        [steps.a]
        run = '[ -e d/x ] || { mkdir d; echo half > d/x; false; }'
        outputs = "d"
        retries = 1
    """)
    assert "touched none of its outputs" in study.run().stderr


def test_a_script_is_watched_through_a_workdir_that_is_not_there(study):
    study.write("fit.sh", f"cd ../..; {NOTE}")
    study.workflow("[steps.a]\nworkdir = 'work/a'\nrun = 'sh ../../fit.sh'")
    again(study)
    study.write("fit.sh", f"cd ../..; {NOTE}  # Mended.")
    assert again(study) == ["a"]
    shutil.rmtree(study.folder / "work")
    assert again(study) == doubts(study) == []


def test_keep_accepts_a_gather_whose_set_is_read_again_and_has_lost_an_item(study):
    study.write("skipped", "none\n")
    study.workflow(f"""
        [items.piece]
        after = "list"
        lines = "pieces"
        exclude_file = "skipped"
        [steps.list]
        run = "seq 2 > pieces"
        [steps.work]
        each = "piece"
        run = "true"
        [steps.gather]
        after = "work"
        run = '{NOTE}'
    """)
    again(study)
    study.write("skipped", "2\n")
    assert again(study, "--keep") == again(study) == []
    study.write("skipped", "none\n")
    assert again(study, "--keep", "--rerun", "work/2") == ["gather"]


def test_a_script_that_returns_after_its_absence_was_kept_is_a_change(study):
    script = study.write("w.sh", ": 1")
    study.workflow(f"[steps.a]\nrun = '{NOTE}; sh w.sh'")
    again(study)
    script.unlink()
    assert again(study, "--keep") == doubts(study) == []
    study.write("w.sh", ": 2")
    assert again(study) == ["a"]


def test_a_persistent_command_is_not_credited_with_an_input_that_changed_after_it_started(study):
    study.write("model", "1")
    study.write("serve.sh", """
        loaded=$(cat model)
        while read -r task; do echo $loaded >> used; grep -q 2 model || echo 2 > model; echo ok >&3; done
    """)
    study.workflow("""
        [items.i]
        range = "1-3"
        [steps.a]
        each = "i"
        run = "bash serve.sh"
        persistent = true
        inputs = "model"
        memory = "50M"
    """)
    study.run("--node-cpus", 1)
    assert "if the task itself writes that file" in study.run("--node-cpus", 1).stderr
    assert study.lines("used") == list("111222")


def test_a_link_to_another_large_file_of_the_same_time_is_a_change(study):
    for name in "AB":
        os.utime(study.write(name, name * (2 << 20)), (1e9, 1e9))
    (study.folder / "in").symlink_to("A")
    pair(study, "inputs = 'in'")
    (study.folder / "in").unlink()
    (study.folder / "in").symlink_to("B")
    assert again(study) == ["a", "b"]

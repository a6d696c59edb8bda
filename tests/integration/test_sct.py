"""The sct template, with scripts written to sct_run_batch's contract in place of SCT."""

import os
from collections.abc import Iterable

from harness import Cluster, Study

# Appends to its CSVs as SCT does, before it can fail or be killed, and adds a QC entry.
SCRIPT = """
    #!/bin/bash
    echo "$1" >> starts
    for metric in csa fa; do
      [[ -e $PATH_RESULTS/$metric.csv ]] || echo "Subject,Attempt" > "$PATH_RESULTS/$metric.csv"
      echo "$1,$PACKRUN_ATTEMPT" >> "$PATH_RESULTS/$metric.csv"
    done
    printf 'participant_id\\nsub-01\\n' > "$PATH_RESULTS/participants.tsv"
    if [[ -e refresh.py ]]; then
      mkdir -p "$PATH_QC"/{_json,py}
      cp refresh.py "$PATH_QC/py/refresh_qc_entries.py"
      touch "$PATH_QC/_json/${1##*/}-$PACKRUN_ATTEMPT.json"
    fi
    echo "working on $1"
    if [[ -e hold && $1 > $(< hold) ]]; then echo "$1" >> held; sleep 600; fi
    [[ ! -e $PATH_DATA/$1/broken ]]
    """


def prepare(study: Study, units: Iterable[str], script: str = SCRIPT) -> None:
    study.packrun("init", "sct", "-o", study.file)
    study.write("process_data.sh", script)
    for unit in units:
        study.write(f"data/{unit}/anat/T2w.nii.gz", "image")


def subjects_in(study: Study, name: str) -> list[str]:
    header, *rows = study.lines(f"output/results/{name}.csv")
    assert header == "Subject,Attempt"
    return [row.split(",")[0] for row in rows]


def test_the_script_is_called_as_sct_run_batch_calls_it(study: Study) -> None:
    prepare(study, ["sub-01/ses-a", "sub-02"], """
        #!/bin/bash
        printf '[%s]' "$0" "$@"
        echo
        echo "$PWD $PATH_DATA $PATH_DATA_PROCESSED $PATH_LOG $PATH_SEGMANUAL"
        echo "$ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS $SCT_PROGRESS_BAR" >&2
        false
        echo "$UNSET_IS_FINE$(ls -d "$PATH_DATA_PROCESSED" "$PATH_RESULTS" "$PATH_QC" | grep -c ^/)"
        """)
    study.write("data/participants.tsv", "never\tread\nragged\n")
    study.run()
    here, out = study.folder, study.folder / "output"
    assert study.lines("output/log/process_data_sub-01_ses-a.log") == [
        f"[{out}/process_data.sh][sub-01/ses-a][]",
        f"{here} {here}/data {out}/data_processed {out}/log {here}", "1 off", "3"]

    study.run("--set", "SCRIPT_ARGS=-a  * 'b")
    assert study.lines("output/log/process_data_sub-02.log")[0].endswith("[sub-02][-a][][*]['b]")


def test_a_failed_subject_leaves_an_err_log_and_no_rows_until_it_succeeds(study: Study) -> None:
    prepare(study, ["sub-01", "sub-02", "sub-03"])
    study.write("refresh.py",
                "import os\nopen('../index', 'w').write(' '.join(sorted(os.listdir('../_json'))))")
    broken = study.write("data/sub-02/broken", "")
    study.run(expect=1)
    assert subjects_in(study, "csa") == ["sub-01", "sub-03"]
    assert [path.name for path in study.folder.glob("output/log/*sub-02*")] == ["err.process_data_sub-02.log"]
    assert "working on sub-02" in study.log("process/sub-02")

    broken.unlink()
    study.write("data/derivatives/labels/sub-03/anat/seg.nii.gz", "corrected")
    study.run()
    assert study.lines("output/results/fa.csv")[1:] == ["sub-01,1", "sub-02,2", "sub-03,2"]
    assert study.lines("output/results/participants.tsv") == ["participant_id", "sub-01"]
    assert study.lines("output/qc/index") == ["sub-01-1.json sub-02-2.json sub-03-2.json"]
    assert not list(study.folder.glob("output/log/err.*"))

    study.write("data/sub-01/broken", "")
    study.run(expect=1)
    assert subjects_in(study, "csa") == ["sub-02", "sub-03"]


def test_an_earlier_batchs_results_are_not_replaced(study: Study) -> None:
    prepare(study, ["sub-01"])
    study.write("output/results/csa.csv", "precious")
    entry = study.write("output/qc/_json/entry.json", "{}")
    study.run(expect=1)
    assert "earlier batch" in study.log("prepare")
    assert study.lines("output/results/csa.csv") == ["precious"] and entry.exists()


def test_a_script_may_share_its_results_folder(study: Study) -> None:
    prepare(study, ["sub-01"], '#!/bin/sh\necho "$PATH_RESULTS" > seen\n')
    study.run("--set", "SHARE_RESULTS=yes")
    assert study.lines("seen") == [f"{study.folder}/output/results"]


def test_267_subjects_killed_halfway_end_with_each_row_once(study: Study, cluster: Cluster) -> None:
    """$PACKRUN_TEST_SUBJECTS may name a file of real subject names, in byte order."""
    subjects = [f"sub-site{n // 6:02}s{n % 6}" for n in range(267)]
    if names := os.environ.get("PACKRUN_TEST_SUBJECTS"):
        subjects = study.lines(names)
    prepare(study, subjects)
    hold = study.write("hold", subjects[132])
    submit = (f"packrun run {study.file}", "--ntasks=14 --mem-per-cpu=400")

    job = cluster.sbatch(*submit)
    study.wait_for_lines("held", 3)  # These have written their rows, and will write them again.
    study.wait_for_count("done", 100)
    job.cancel("--signal=KILL", "--full")
    job.wait(expect=None)
    done = [row["item"] for row in study.tasks().values() if row["state"] == "done" and row["item"]]
    assert len(done) <= 133

    hold.unlink()
    cluster.sbatch(*submit).wait()
    assert subjects_in(study, "csa") == subjects_in(study, "fa") == subjects
    starts = study.lines("starts")
    assert all(starts.count(subject) == 1 for subject in done)
    assert all(starts.count(subject) == 2 for subject in study.lines("held"))
    assert {row["node"] for row in study.tasks().values()} == {"n1", "n2", "n3"}

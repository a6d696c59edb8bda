"""`packrun import`: the printed workflow runs the user's file unchanged."""

from harness import Cluster, Study

NODE = ("--node-cpus", 4, "--node-memory", "2G")


def import_file(study: Study, *words: str) -> str:
    """Saves the workflow, and returns the notes."""
    result = study.packrun("import", *words)
    (study.folder / study.file).write_text(result.stdout)
    return result.stderr


def test_a_packed_array_prints_what_the_real_array_prints(study: Study, cluster: Cluster) -> None:
    study.write("my job.sbatch", """
        #!/bin/bash
        #SBATCH --job-name=fit --array=1-5:2%2
        #SBATCH -c 2 --mem-per-cpu=100 --time=5
        #SBATCH --output=%x-%a.txt
        false
        echo "$SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT, $SLURM_ARRAY_TASK_MIN-$SLURM_ARRAY_TASK_MAX"
        echo "$SLURM_ARRAY_TASK_STEP $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_CPU $SLURM_JOB_NAME $NOT_SET"
        echo "$SLURM_SUBMIT_DIR $PWD"
        mkdir "work-$SLURM_JOB_ID"
        srun -n 1 --quiet echo "one  rank"
        """)
    cluster.on("head", "sbatch", "my job.sbatch")
    cluster.wait_until_empty()
    logs = sorted(study.folder.glob("fit-*.txt"))
    real = [log.read_text() for log in logs]
    assert len(real) == 3 and real[2].startswith("5 of 3, 1-5\n")
    for log in logs:
        log.unlink()

    assert "my job.sbatch:10: warning: `srun`" in import_file(study, "my job.sbatch")
    study.packrun("submit", study.file)
    cluster.wait_until_empty()
    assert study.counts() == {"done": 3}
    assert [log.read_text() for log in logs] == real


def test_a_pbs_array_starts_at_home_and_has_its_variables(study: Study) -> None:
    study.write("job.pbs", """
        #PBS -J 1-2
        #PBS -l select=1:ncpus=2:mem=100mb
        start=$PWD
        cd "$PBS_O_WORKDIR"
        touch "$TMPDIR/mine-$PBS_ARRAY_INDEX"
        echo "$start $NCPUS $(ls "$TMPDIR")" > "seen-$PBS_ARRAY_INDEX"
        """)
    assert import_file(study, "job.pbs") == ""
    study.run(*NODE, env={"HOME": "/usr"})
    assert study.lines("seen-1") + study.lines("seen-2") == ["/usr 2 mine-1", "/usr 2 mine-2"]


def test_a_script_in_any_language_takes_its_range_from_the_command_line(study: Study) -> None:
    study.write("job.py", """
        #!/usr/bin/env python3
        import os, sys
        sys.exit(int(os.environ["SLURM_ARRAY_TASK_ID"]))
        """)
    assert "--array 1-100" in study.packrun("import", "job.py", expect=2).stderr
    import_file(study, "job.py", "--array", "0,7")
    study.run(expect=1)
    assert {name: row["exit_code"] for name, row in study.tasks().items()} == {"job/0": 0, "job/7": 7}


def test_a_misspelt_index_variable_is_refused(study: Study) -> None:
    study.write("job.sh", '#!/bin/bash\n#SBATCH --array=1-9\nfit "$(sed -n "${SLURM_ARRAY_TASKID}p" ids)"\n')
    result = study.packrun("import", "job.sh", expect=2)
    assert "job.sh:3: error" in result.stderr and "did you mean `$SLURM_ARRAY_TASK_ID`?" in result.stderr
    assert result.stdout == ""


def test_commands_run_as_in_a_plain_shell_and_are_known_by_their_text(study: Study) -> None:
    commands = ["echo 'a  b' | awk '{print $2}' >> ran", 'false; echo "c$NOT_SET" >> ran']
    study.write("commands.txt", "\n".join(["# Two of them", *commands]))
    import_file(study, "commands.txt")
    study.run()
    study.write("commands.txt", "\n".join(["echo d >> ran", *reversed(commands), "# Three now"]))
    study.run()
    assert sorted(study.lines("ran")) == ["b", "c", "d"]


def test_lines_at_the_top_prepare_every_command(study: Study) -> None:
    study.write("sub/commands.sh", "#!/bin/bash\ncd sub\nX=1\necho $X >> ran &\necho $X >> ran &\nwait\n")
    assert "repeated" in import_file(study, "sub/commands.sh")
    study.run()
    assert study.lines("sub/ran") == ["1", "1"]

"""`packrun import`: the printed workflow runs the user's file unchanged."""

import re
import shutil

import pytest

from harness import PACKRUN, Cluster, Study, require
from harness.ranks import build_programs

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

    assert import_file(study, "my job.sbatch") == ""
    study.packrun("submit", study.file)
    cluster.wait_until_empty()
    assert study.counts() == {"done": 3}
    assert [log.read_text() for log in logs] == real


def test_a_packed_mpi_array_prints_what_the_real_array_prints(study: Study, cluster: Cluster) -> None:
    build_programs(study)
    study.write("job.sh", """
        #!/bin/sh
        #SBATCH --array=1-2 --nodes=2 --ntasks-per-node=2 --mem=400 --time=5 --output=out.%a
        echo $SLURM_NTASKS $SLURM_JOB_NUM_NODES $SLURM_MEM_PER_NODE $SLURM_CPUS_ON_NODE
        srun --mpi=pmix ./openmpi | cut -d, -f1,2 | sort
        srun sh -c 'echo $SLURM_ARRAY_TASK_ID $SLURM_PROCID $SLURM_NODEID' | sort
        """)
    cluster.on("head", "sbatch", "job.sh")
    cluster.wait_until_empty()
    real = [study.lines(f"out.{index}") for index in (1, 2)]
    assert real[1][:2] == ["4 2 400 2", "0 of 4, sum 6"]
    for index in (1, 2):
        (study.folder / f"out.{index}").unlink()

    assert import_file(study, "job.sh") == ""
    study.packrun("submit", study.file)
    cluster.wait_until_empty()
    # Open MPI prints this when it loses a harmless race with its own child.
    assert [[line for line in study.lines(f"out.{index}") if "plm:rsh: Warning: setpgid" not in line]
            for index in (1, 2)] == real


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
    study.write("sub/commands.sh",
                "#!/bin/bash\nmkdir -p sub && cd sub\nX=1\necho $X >> ran &\necho $X >> ran &\nwait\n")
    assert "repeated" in import_file(study, "sub/commands.sh")
    study.run()
    assert study.lines("sub/ran") == ["1", "1"]


def test_defaults_and_guards_reach_each_command_and_a_failed_cd_fails_it(study: Study) -> None:
    study.write("c.txt", '[ -e ref ] || exit 1\n: "${Z:=3}"\nmkdir -p results\ncd results/a\necho $Z > z\n')
    import_file(study, "c.txt")
    study.run(expect=1)
    assert not (study.folder / "results").exists()
    study.write("ref", "")
    study.run(expect=1)
    (study.folder / "results/a").mkdir()
    study.run()
    assert study.lines("results/a/z") == ["3"] and not (study.folder / "z").exists()


def ran_again(study: Study, file: str) -> list[str]:
    """What an edit of the file makes the next run add to `ran`."""
    study.run(*NODE)
    (study.folder / "ran").write_text("")
    with (study.folder / file).open("a") as edited:
        edited.write("\n# Edited\n")
    study.run(*NODE)
    return sorted(study.lines("ran"))


@pytest.mark.parametrize("start", ["#SBATCH -a 1-2\nn=$SLURM_ARRAY_TASK_ID",
                                   "#PBS -t 1-2 -V\nn=$MOAB_JOBARRAYINDEX\ncd $PBS_O_WORKDIR"])
def test_an_arrays_helpers_are_watched_and_its_lists_are_named(study: Study, start: str) -> None:
    study.write("tools/fit $1.sh", 'echo "$1" >> ran')
    for name in "samples.txt", "given.txt", "made.txt":
        study.write(name, "a\nb\n")
    study.write("job.sh", f"#!/bin/bash\n{start}\n" + """
        TOOLS=$PWD/tools LIST=samples.txt
        bash "$TOOLS"/'fit $1.sh' "$(sed -n "${n}p" $LIST)"
        cat "$1" > made.txt && wc made.txt job.sh
        """)
    notes = import_file(study, "job.sh", "--", "given.txt")
    assert notes.count("warning") == 1 and "edit of 'given.txt', 'samples.txt' will run nothing" in notes
    assert ran_again(study, "tools/fit $1.sh") == ["a", "b"]
    assert ran_again(study, "samples.txt") == []


def test_only_a_script_that_every_command_starts_is_watched(study: Study) -> None:
    for name in "all.sh", "one.sh":
        study.write(f"sub/{name}", 'echo "$1" >> ../ran')
    study.write("commands.txt", "cd sub\nbash all.sh a\nbash all.sh b && bash one.sh c\n")
    assert "an edit of 'sub/one.sh' will run nothing again" in import_file(study, "commands.txt")
    assert ran_again(study, "sub/all.sh") == ["a", "b", "c"]
    assert ran_again(study, "sub/one.sh") == []


def test_a_helper_sees_what_it_sees_in_the_real_array(study: Study, cluster: Cluster) -> None:
    study.write("helper.sh", """
        for name in ARRAY_TASK_{ID,COUNT} JOB_{NAME,NUM_NODES,CPUS_PER_NODE} CPUS_{PER_TASK,ON_NODE} \\
            NTASKS MEM_PER_{NODE,CPU} TASKS_PER_NODE PROCID SUBMIT_DIR EXPORT_ENV; do
          printenv "SLURM_$name" || echo "no $name"
        done
        srun /bin/echo "${LOGIN_ONLY-clean} $PASSED $GIVEN"
        mkdir "work-$SLURM_JOB_ID"
        """)
    study.write("job.sh", """
        #!/bin/bash
        #SBATCH --array=7-8 -n 1 -c 2 --mem=100M --time=5 --export=PASSED,GIVEN=b
        #SBATCH -o %x_%3a.out -e %x_%a.err
        printf '[%s]' "$@"
        echo to errors >&2
        bash helper.sh
        """)
    arguments = ["a b", "", "$(false)'", "--array"]
    env = {"LOGIN_ONLY": "leaked", "PASSED": "a"}

    def take_logs() -> dict[str, str]:
        cluster.wait_until_empty()
        logs = {log.name: log.read_text() for log in study.folder.glob("job.sh_*")}
        for name in logs:
            (study.folder / name).unlink()
        return logs

    cluster.on("head", "sbatch", "job.sh", *arguments, env=env)
    real = take_logs()
    assert real["job.sh_007.out"].endswith("clean a b\n") and real["job.sh_8.err"] == "to errors\n"
    import_file(study, "job.sh", "--", *arguments)
    study.packrun("submit", study.file, env=env)
    assert take_logs() == real
    assert study.counts() == {"done": 2}


def test_ids_differ_between_elements_and_studies_but_not_between_runs(study: Study) -> None:
    study.write("a/job.sh", '#!/bin/bash\n#SBATCH --array=0-1\nprintenv SLURM_JOB_ID > "id-$1$index"\n')
    for name in "x", "y":
        printed = study.spawn("env", "-C", "a", PACKRUN, "import", "job.sh", "--", name).wait().stdout
        study.write(f"a/{name}.toml", printed)
    shutil.copytree(study.folder / "a", study.folder / "copy")

    def ids(*flags: str) -> list[int]:
        for workflow in "a/x.toml", "a/y.toml", "copy/x.toml":
            study.packrun("run", workflow, *flags)
        return [int(file.read_text()) for file in sorted(study.folder.glob("*/id-*"))]

    first = ids()
    assert len(set(first)) == 6 and max(first) < 2**31
    assert ids("--rerun", "job") == first


@pytest.mark.parametrize("directives, logs", [
    ("#SBATCH -a 7", {"slurm-ID_7.out": "out err"}),
    ("#SBATCH -c 1", {"slurm-ID.out": "out err"}),
    ("#SBATCH -a 7 -D sub -o logs/%2a.%b -e /dev/null", {"sub/logs/07.7": "out"}),
    ("#SBATCH -a 7 -J '$(x) \"`' -o %x.%j", {'$(x) "`.ID': "out err"}),
    ("#SBATCH -a 7-8 -o all --open-mode=append", {"all": "out err out err"}),
    ("#PBS -J 7-7", {"job.oID.7": "out", "job.eID.7": "err"}),
    ("#PBS -J 7-7 -j oe -o sub", {"sub/ID[7].OU": "out err"}),
    ("#PBS -J 7-7 -j eo -e host:e.^array_index^", {"home/e.7": "out err"}),
    ("#PBS -J 7-7 -j eo", {"job.eID.7": "out err"}),
    ("#PBS -N fit -o sub/ -e sub", {"sub/ID.OU": "out", "sub/ID.ER": "err"}),
    ("#PBS -j oe -o ./a:b.^array_index^", {"a:b.^array_index^": "out err"}),
    ("#PBS -t 7 -N fit -o sub/", {"sub/fit.oID-7": "out", "fit.eID-7": "err"}),
    ("#PBS -t 7 -j oe -o sub/$PBS_JOBID.log", {"sub/ID[7].log-7": "out err"}),
])
def test_logs_have_the_schedulers_names(study: Study, directives: str, logs: dict[str, str]) -> None:
    (study.folder / "sub").mkdir()
    study.write("job", f"#!/bin/bash\n{directives}\necho out; echo err >&2\n")
    import_file(study, "job")
    (study.folder / "home").mkdir()
    study.run("--node-cpus", 1, env={"HOME": str(study.folder / "home")})
    files = [file for file in study.folder.rglob("*") if file.is_file() and study.state not in file.parents]
    found = {re.sub(r"\d{9,}", "ID", str(file.relative_to(study.folder))): " ".join(file.read_text().split())
             for file in files if file.name not in ("job", study.file)}
    assert found == logs


def test_a_script_can_read_and_move_its_log_and_packrun_shows_a_failure(study: Study) -> None:
    study.write("job.sh", """
        #!/bin/bash
        #SBATCH --array=1-2
        echo hello
        [ "$SLURM_ARRAY_TASK_ID" = 1 ] || exit 3
        mv "slurm-${SLURM_ARRAY_JOB_ID}_1.out" kept
        """)
    import_file(study, "job.sh")
    study.run(expect=1)
    assert {name: row["exit_code"] for name, row in study.tasks().items()} == {"job/1": 0, "job/2": 3}
    assert study.lines("kept") == ["hello"] and "hello" in study.log("job/2")


@pytest.mark.parametrize("directive, seen", [
    ("#SBATCH -a 1", "shell,,yes,1"),
    ("#SBATCH -a 1 --export=ALL,A=b", "b,,yes,1"),
    ("#SBATCH -a 1 --export=NONE", "profile,function,,1"),
    ("#SBATCH -a 1 --export=A", "shell,function,,1"),
    ("#SBATCH -a 1 --export=NIL", ",,,1"),
    ("#PBS -t 1", "profile,function,,1"),
    ("#PBS -J 1-1 -S /bin/false -v \"A='1,2', B='x y'\"", "1,2,function,x y,1"),
    ("#PBS -t 1 -V -l select=1:ncpus=4:mpiprocs=2", "shell,,yes,2"),
    ("#PBS -t 1 -v B -l select=1:ncpus=4:ompthreads=3", "profile,function,yes,3"),
])
def test_an_element_inherits_what_its_directives_say(study: Study, directive: str, seen: str) -> None:
    study.write(".bash_profile", "echo welcome; export A=profile; f() { echo function; }; export -f f")
    study.write("job.sh", f'#!/bin/bash\n{directive}\necho "$A,$(f),$B,$OMP_NUM_THREADS" > seen\n')
    import_file(study, "job.sh")
    study.run(*NODE, env={"HOME": str(study.folder), "A": "shell", "B": "yes"})
    assert study.lines("seen") == [seen]


def test_a_pbs_script_is_known_without_directives(study: Study) -> None:
    study.write("job.sh", "echo $PWD $(wc -l < $PBS_NODEFILE) > $1/seen-$PBS_ARRAY_INDEX\n")
    assert import_file(study, "job.sh", "--array", "5", "--", str(study.folder)) == ""
    study.run(env={"HOME": "/usr"})
    assert study.lines("seen-5") == ["/usr 1"]


def test_a_workflow_from_an_earlier_import_still_runs(study: Study) -> None:
    study.write("job.sh", 'echo "$SLURM_JOB_ID"')
    study.workflow("""
        [items.index]
        range = "1-2"

        [steps.job]
        each = "index"
        run = '''
        export SLURM_SUBMIT_DIR=$PWD
        exec /bin/bash "$SLURM_SUBMIT_DIR"/job.sh
        '''
        inputs = "job.sh"
        log = "123456_${index}.out"
        env = { SLURM_ARRAY_TASK_ID = "$index", SLURM_JOB_ID = "123456${index}" }
        """)
    study.run()
    assert study.lines("123456_2.out") == ["1234562"]


@pytest.mark.parametrize("directive", ["#SBATCH -a 1 -n 2", "#PBS -t 1 -V -l nodes=1:ppn=2"])
@pytest.mark.parametrize("launcher", ["mpirun.openmpi --oversubscribe", "mpiexec.mpich"])
def test_mpi_starts_its_ranks_despite_the_made_up_job(study: Study, directive: str, launcher: str) -> None:
    require(launcher.split()[0])
    study.write("job.sh", f"#!/bin/bash\n{directive}\n{launcher} -n 2 echo rank > ranks\n")
    import_file(study, "job.sh")
    study.run(*NODE, env={"HOME": str(study.folder)})
    assert study.lines("ranks") == ["rank", "rank"]

"""Tasks of several nodes, on the real test cluster."""

import pytest
from harness import Cluster, Job, Study, require, wait_for
from harness.ledger import Gate, read_attempts
from harness.ranks import build_programs, lines_of_ranks

NODES = ("n1", "n2", "n3")
RUN = "packrun run study.toml"
SHORT_LEASE = {"PACKRUN_LEASE": "6s"}


def submit(cluster: Cluster, flags: str = "--nodes=3") -> Job:
    return cluster.sbatch(RUN, f"--ntasks-per-node=4 --mem=1800 --no-kill {flags}", env=SHORT_LEASE)


@pytest.mark.parametrize("scheduler", ["slurm", "pbs"])
def test_every_launcher_spans_the_tasks_nodes(cluster: Cluster, study: Study, request: pytest.FixtureRequest,
                                              scheduler: str) -> None:
    build_programs(study)
    study.workflow("""
        setup = 'export OWN=$(hostname)'
        [steps.a]
        ranks = 4
        nodes = 2
        memory = "300M"
        scratch = true
        run = '''
        cp "$PACKRUN_HOSTFILE" hosts
        (cd "$PACKRUN_SCRATCH"; srun sh -c 'test "$PWD" = "$PACKRUN_SCRATCH"')
        if mpiexec.mpich -hosts 10.77.0.254 -n 1 touch elsewhere; then exit 1; fi
        srun ./openmpi > 0.out
        srun ./mpich > 1.out
        mpirun.openmpi ./openmpi > 2.out
        mpiexec.mpich ./mpich > 3.out
        export SHARED=yes
        for launcher in srun mpirun.openmpi mpiexec.mpich; do
            $launcher sh -c 'echo $(hostname) $OWN $PACKRUN_NODE $SHARED $MASTER_ADDR' > $launcher.variables
        done
        echo $(cat "${PBS_NODEFILE-/dev/null}") ${SLURM_NODELIST-} ${SLURM_TASKS_PER_NODE-} > job
        '''
        """)
    if scheduler == "slurm":
        submit(cluster).wait()
    else:
        pbs = request.getfixturevalue("pbs")
        pbs.cluster = cluster
        study.packrun("submit", study.file, "--scheduler=pbs", "--nodes=3", "--node-cpus=4",
                      "--node-memory=1800M", "--time=10m")
        pbs.wait_until_empty()
    hosts = study.lines("hosts")
    assert "told to use 10.77.0.254" in study.log("a")
    assert len(set(hosts)) == 2 and hosts == [hosts[0]] * 2 + [hosts[2]] * 2
    for number in range(4):
        assert sorted(study.lines(f"{number}.out")) == lines_of_ranks(hosts), number
    for launcher in ("srun", "mpirun.openmpi", "mpiexec.mpich"):
        assert sorted(study.lines(f"{launcher}.variables")) == sorted(
            f"{host} {host} {host} yes {hosts[0]}" for host in hosts), launcher
    assert study.lines("job") == [f"{hosts[0]},{hosts[2]} 2(x2)" if scheduler == "slurm" else " ".join(hosts)]


OPTIONS = r"""
    mkdir "$1"; cd "$1"; mkdir sub; printf 'a\nb\n' > in; echo old | tee kept > lost; export A=1 B=2
    unset SLURM_OPEN_MODE
    show='echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NTASKS $SLURM_STEP_TASKS_PER_NODE'
    srun sh -c "$show" > all
    srun -n2 sh -c "$show" > fewer
    srun -N1 -n2 sh -c "$show" > one-node
    srun -n2 --ntasks-per-node 1 sh -c "$show" > per-node
    srun --output=rank.%2t.%n --error=errors sh -c 'echo out; echo error >&2'
    srun -o lost echo new
    srun -o kept --open-mode=append echo new
    srun -o 2 printenv SLURM_PROCID > chosen
    srun --chdir=sub -o here sh -c 'basename $(pwd)'
    srun --export=ALL,C=3 sh -c 'echo $A $B $C' > more
    srun --export=A,C=3 /bin/sh -c 'echo $A $B $C' > some
    srun -l cat < in > input
    srun -l -i 1 sh -c 'test $SLURM_PROCID != 1 || cat' < in > one-input
    srun -l -i none cat < in > no-input
    srun -D sub -i in -o there.%t cat
    (ulimit -Ss 9000; umask 027; srun sh -c 'echo $(ulimit -s) $(umask)' > limits)
    srun sh -c 'exit $((SLURM_PROCID % 3))' 2> /dev/null || echo $? > status
    srun -K sh -c 'test $SLURM_PROCID = 3 || exec sleep 600; exit 1' 2> /dev/null || echo failed > killed
    """


def test_srun_does_what_the_real_one_does(cluster: Cluster, study: Study) -> None:
    study.write("options.sh", OPTIONS)
    study.workflow('[steps.a]\nranks = 4\nnodes = 2\nmemory = "200M"\nrun = "bash -e options.sh task"')
    cluster.sbatch("bash -e options.sh real", "--nodes=2 --ntasks=4 --ntasks-per-node=2 --mem=200").wait()
    submit(cluster, "--nodes=2").wait()
    real, task = ({str(path.relative_to(top)): sorted(path.read_text().splitlines())
                   for path in top.rglob("*") if path.is_file()}
                  for top in (study.folder / "real", study.folder / "task"))
    assert len(real) > 24
    assert task == real


def test_a_rank_that_outgrows_another_node_queues_the_whole_task_again(cluster: Cluster,
                                                                       study: Study) -> None:
    study.write("rank.py", """
        import os, time
        if os.environ["PACKRUN_ATTEMPT"] == "1":
            held = []
            while os.environ["PACKRUN_RANK"] == "1" and len(held) < 350:
                held.append(b"x" * 2**20)
                time.sleep(0.005)
            time.sleep(600)
        """)
    study.workflow("""
        [steps.a]
        nodes = 2
        memory_hint = "100M"
        run = 'srun python3 rank.py'
        [steps.neighbour]
        nodes = 2
        memory = "400M"
        run = '''srun python3 -c 'import fcntl; held = b"x" * 250 * 2**20
        fcntl.flock(open("gate"), fcntl.LOCK_SH)''''
        """)
    gate = Gate(study)
    job = cluster.sbatch(RUN, "--nodes=2 --ntasks-per-node=2 --mem=700")
    job.wait_for_output("warning: a on")
    gate.open()
    job.wait()
    stopped, done = (attempt for attempt in read_attempts(study) if attempt.task == "a")
    assert (stopped.ending, done.ending) == ("memory_stop", "done")
    assert done.memory_budget > 2 * stopped.memory_budget
    assert not any(cluster.processes(node, "python3|packrun.*") for node in NODES)


LAMMPS_INPUT = """
    units lj
    lattice fcc 0.8442
    region box block 0 4 0 4 0 4
    create_box 1 box
    create_atoms 1 box
    mass 1 1.0
    velocity all create 1.5 ${seed} loop geom
    pair_style lj/cut 2.5
    pair_coeff 1 1 1.0 1.0
    fix 1 all nve
    run 5
    shell ./pause
    run 5
    print "$(etotal:%.6f)" file energy.${seed}
    """


def test_a_lammps_ensemble_survives_scancel_and_a_node_crash_and_gives_nodes_back(
        cluster: Cluster, study: Study) -> None:
    require("lmp", "lammps")
    study.write("in.melt", LAMMPS_INPUT)
    study.write("pause", """
        #!/bin/sh
        [ -n "$PACKRUN_RANK" ] && echo $(cat $PACKRUN_HOSTFILE) >> waiting && flock -s gate true
        exit 0
        """, executable=True)
    study.write("member.sh", "#!/bin/bash\nsrun lmp -in in.melt -var seed $1 -log log.$1\n", executable=True)
    study.workflow("""
        [items.seed]
        range = "1-3"
        [steps.melt]
        each = "seed"
        ranks = 2
        nodes = 2
        memory = "300M"
        run = './member.sh $seed'
        outputs = "energy.$seed"
        [steps.serial]
        each = "seed"
        memory = "300M"
        run = 'lmp -in in.melt -var seed $seed -log none'
        workdir = "serial"
        setup = 'mkdir -p serial; ln -sf ../in.melt ../pause serial || true'
        [steps.last]
        after = ["melt", "serial"]
        memory = "50M"
        run = 'hostname >> last; flock -s end true'
        """)
    gate, end = Gate(study), Gate(study, "end")
    first = submit(cluster)
    members = [line.split()[1] for line in study.wait_for_lines("waiting", 3)]
    cluster.crash(next(node for node in members if node != "n1"))
    study.wait_for_lines("waiting", 4)
    first.cancel()
    first.wait(expect=None)
    cluster.up()
    assert not any(cluster.processes(node, "lmp|orte.*|mpirun.*|packrun.*") for node in NODES)

    gate.open()
    second = cluster.sbatch(f"{RUN} --release-nodes", "--nodes=3 --exclusive --mem=1800")
    assert sorted(cluster.sbatch("srun hostname", "--nodes=2 --exclusive").wait().split()) == ["n2", "n3"]
    assert study.wait_for_lines("last") == ["n1"] and second.state == "RUNNING"
    end.open()
    second.wait()
    assert study.counts() == {"done": 7}
    assert {attempt.ending for attempt in read_attempts(study)} == {"done", "interrupted", "lost"}
    for seed in (1, 2, 3):
        assert study.lines(f"energy.{seed}") == study.lines(f"serial/energy.{seed}") != []
        assert any("with 2 MPI tasks" in line for line in study.lines(f"log.{seed}"))
    wait_for(lambda: not cluster.processes("n1", "lmp"), "no rank to be left")

"""What tasks find and leave on their node, through the whole program. tests/node has the finer cases."""

import json
import os
import re
import signal
import subprocess

import pytest
from harness import PACKRUN, ROOT, Cluster, Study, descendants, is_running, require, wait_for
from harness.ledger import read_attempts
from harness.memory import MIB
from harness.mpi import find_mpi


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_example_of_the_tasks_page(study: Study) -> None:
    study.workflow(blocks("tasks.md", "toml")[0])
    (study.folder / "tmp").mkdir()
    study.run(env={"TMPDIR": str(study.folder / "tmp")})
    assert study.lines("results/b.notes") == ["b, attempt 1, with /opt/tool"]
    assert study.lines("results/b.txt") == ["29"]
    assert not list((study.folder / "tmp").iterdir())


def test_the_python_and_bash_loops_of_the_persistent_page(study: Study) -> None:
    require("jq")
    workflow = blocks("persistent.md", "toml")[0]
    study.write("square.py", blocks("persistent.md", "python")[0])
    study.write("double.sh", blocks("persistent.md", "bash")[0])
    study.workflow(workflow)
    study.run()
    assert (study.lines("squares/4"), study.lines("doubles/5")) == (["16"], ["10"])
    assert (study.log("square/4"), study.log("double/5")) == ("squaring 4\n", "doubling 5\n")

    study.workflow(workflow.replace('range = "1-5"', 'list = ["six", "7"]'))
    study.run(expect=1)
    assert {name: task["reason"] for name, task in study.tasks().items() if task["state"] != "done"} == {
        "square/six": "ValueError", "double/six": "exit status 2"}


def test_persistent_processes_are_kept_and_give_way_to_other_work(study: Study) -> None:
    study.workflow("""
        logs = "packed"
        [items.i]
        range = "1-300"
        [steps.serve]
        each = "i"
        persistent = true
        memory = "100M"
        run = 'echo $$ >> pids; while read -r task; do echo "$task"; echo ok >&3; done'
        [steps.wide]
        after = "serve"
        cpus = 2
        run = 'for pid in $(cat pids); do [ ! -e /proc/$pid ]; done'
    """)
    study.run("--node-cpus", 2)
    assert len(study.lines("pids")) <= 2
    assert json.loads(study.log("serve/217"))["i"] == "217"
    assert len([path for path in (study.state / "logs").rglob("*") if path.is_file()]) == 1


def test_after_packrun_and_its_keepers_are_killed_the_next_run_clears_up(study: Study) -> None:
    study.workflow("""
        [job]
        scratch_dir = "tmp"
        [steps.work]
        scratch = true
        outputs = "out"
        run = '''
        if [ -e pids ]; then
          for pid in $(cat pids); do ! grep -qs '^State:.[^Z]' /proc/$pid/status || exit 1; done
          [ -e out ] || echo whole > out
        else
          echo half > out
          setsid sleep 600 & printf '%s\\n' $$ $! > pids
          wait
        fi
        '''
    """)
    run = study.start()
    left = [int(pid) for pid in study.wait_for_lines("pids", 2)]
    study.wait_for_count("running")
    own = [run.pid] + [pid for pid in descendants(run.pid) if pid not in left]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        subprocess.run(["kill", f"-{int(number)}", *map(str, own)], check=True)
    run.wait(expect=-signal.SIGKILL)
    assert all(map(is_running, left))

    assert "killed 2 processes that an earlier run left behind" in study.run().stderr
    assert (study.lines("out"), study.lines("out.partial")) == (["whole"], ["half"])
    assert not list((study.folder / "tmp").iterdir())


def test_no_process_outlives_a_killed_rank(study: Study) -> None:
    study.workflow("""
        [steps.work]
        run = '''
        (setsid bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &)
        echo $$ >> pids; sleep 600
        '''
    """)
    run = study.start()
    study.wait_for_lines("pids", 2)
    family = descendants(run.pid)
    assert {int(pid) for pid in study.lines("pids")} < set(family)
    run.signal(signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, family)), "the task and its keeper to end")


def test_a_rank_bound_to_one_core_does_not_bind_its_tasks(study: Study) -> None:
    mpi = find_mpi("openmpi")
    mask = "grep Cpus_allowed_list /proc/self/status"
    study.workflow(f"[steps.wide]\nrun = '{mask}'")
    study.spawn(*mpi.mpirun.split(), "-n", 1, "--bind-to", "core", mpi.packrun, "run", study.file).wait()
    assert study.log("wide") == study.spawn(*mask.split()).wait().stdout


def test_a_job_that_has_its_cpus_to_itself_binds_each_task_to_its_own(study: Study, cluster: Cluster) -> None:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("binding needs two CPUs")
    study.workflow("""
        [items.i]
        range = "1-2"
        [steps.narrow]
        each = "i"
        run = '''
        touch began.$i; until [ -e began.1 ] && [ -e began.2 ]; do sleep 0.05; done
        grep Cpus_allowed_list /proc/self/status | cut -f2
        '''
    """)
    cluster.sbatch(f"taskset -c {cpus[0]},{cpus[1]} packrun run study.toml", "-c2 --mem=500").wait()
    assert sorted(int(study.log(task)) for task in ("narrow/1", "narrow/2")) == cpus


def use_stand_in_gpus(study: Study, devices: str) -> None:
    """tests/node/stand_in/nvml.cpp describes the text."""
    folder = PACKRUN.parent / "tests" / "stand-in"
    if not (folder / "libnvidia-ml.so.1").exists():
        pytest.skip("the stand-in for NVML is built only with PACKRUN_TESTS")
    study.write("driver/devices", devices)
    study.env.update(LD_LIBRARY_PATH=str(folder), STAND_IN_NVML=str(study.folder / "driver"))


def test_forty_tasks_never_double_one_of_four_gpus_and_cpu_tasks_see_none(study: Study) -> None:
    """The ids are in the forms that PBS and MIG give, and one device refuses the memory query."""
    use_stand_in_gpus(study, "GPU-aaaa 16000\nGPU-bbbb 0\nGPU-cccc 0\nMIG-c1 5000\nMIG-c2 0\n")
    study.env["CUDA_VISIBLE_DEVICES"] = "GPU-aaaa,GPU-bbbb,MIG-c1,MIG-c2"
    study.workflow("""
        [items.i]
        range = "1-40"
        [steps.train]
        each = "i"
        gpus = 1
        memory = "50M"
        run = 'mkdir "busy-$CUDA_VISIBLE_DEVICES"; sleep 0.05; rmdir "busy-$CUDA_VISIBLE_DEVICES"'
        [steps.pair]
        gpus = 2
        run = 'printenv CUDA_VISIBLE_DEVICES'
        [steps.plain]
        run = 'echo "[$CUDA_VISIBLE_DEVICES]"'
    """)
    study.run("--node-cpus", 8)
    used = {attempt.gpus for attempt in read_attempts(study) if attempt.task.startswith("train/")}
    assert used == set(study.env["CUDA_VISIBLE_DEVICES"].split(","))
    assert len(set(study.log("pair").strip().split(",")) & used) == 2
    assert study.log("plain") == "[]\n"
    assert "Stand-in GPU" in study.packrun("nodes").stdout


def test_a_task_that_fills_a_shared_gpu_gets_more_and_at_last_the_whole_device(study: Study) -> None:
    use_stand_in_gpus(study, "GPU-aaaa 16000\n")
    study.workflow("""
        [steps.train]
        gpu_memory = "5000M"
        run = '''
        [ $PACKRUN_ATTEMPT = 3 ] || { echo "RuntimeError: CUDA out of memory."; exit 1; }
        echo "$$ 12000" > driver/processes
        sleep 2
        '''
    """)
    study.run()
    assert [attempt.ending for attempt in read_attempts(study)] == ["gpu_memory_failed"] * 2 + ["done"]
    task = study.tasks()["train"]
    assert not task["gpu_memory_budget"]
    assert task["peak_gpu_memory"] == 12000 * MIB


def test_lmod_alone_costs_no_shell_but_any_other_start_up_file_is_read(study):
    if not os.path.exists("/etc/profile.d/lmod.sh"):
        pytest.skip("needs the package lmod")
    study.write("own.sh", "export WORD=read")
    study.write("show", '#!/bin/sh\necho $(cat /proc/$PPID/comm) ${WORD-} >> seen\n', executable=True)
    study.workflow("""
        [steps.plain]
        run = './show'
        [steps.own]
        after = "plain"
        env.BASH_ENV = "own.sh"
        run = './show'
        [steps.function]
        run = 'module --version'
    """)
    study.spawn("bash", "-c", ". /etc/profile.d/lmod.sh; exec packrun run study.toml").wait()
    plain, own = map(str.split, study.lines("seen"))
    assert plain[0] != "bash" and own[0] == "bash" and own[-1] == "read"

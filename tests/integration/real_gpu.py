"""packrun on a real NVIDIA GPU that nothing else is using. scripts/gpu-check runs these; CI does not."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from harness import Study
from harness.chunked_std import TOLERANCE, chunk_tasks, reduce, use_example
from numpy.testing import assert_allclose

MIB, GIB = 2**20, 2**30

# hold.py BYTES COUNT: holds that much device memory until COUNT tasks have, and then for two seconds more.
HOLD = """
    import json, os, sys, time
    import cupy

    start = time.time()
    held = cupy.zeros(int(sys.argv[1]), "u1")
    cupy.cuda.Device().synchronize()
    with open("holding", "a") as holding:
        holding.write(".")
    while os.path.getsize("holding") < int(sys.argv[2]):
        time.sleep(0.02)
    time.sleep(2)
    with open("spans", "a") as spans:
        print(json.dumps([start, time.time()]), file=spans)
    """


@dataclass(frozen=True)
class Card:
    name: str
    uuid: str
    memory: int


@pytest.fixture
def card(study: Study) -> Card:
    """One GPU, as nvidia-smi describes it. It is the only one that the study sees."""
    entry = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["nvidia-smi", "-i", entry, "--query-gpu=name,uuid,memory.total", "--format=csv,noheader,nounits"]
    name, uuid, memory = subprocess.check_output(query, text=True).strip().split(", ")
    study.env.update(CUDA_VISIBLE_DEVICES=uuid, PYTHON=sys.executable)
    study.write("hold.py", HOLD)
    return Card(name, uuid, int(memory) * MIB)


@pytest.mark.parametrize("visible", ["unset", "index", "uuid"])
def test_nodes_shows_the_card_however_it_is_named(study: Study, card: Card, visible: str) -> None:
    if visible == "unset":
        del study.env["CUDA_VISIBLE_DEVICES"]
    elif visible == "index":
        study.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert card.name in study.packrun("nodes").stdout


def test_nodes_runs_nvidia_smi(study: Study, card: Card) -> None:
    assert card.uuid in study.packrun("nodes", "--", "nvidia-smi", "-L").stdout


def test_only_a_task_that_asks_for_the_gpu_can_use_it(study: Study, card: Card) -> None:
    study.workflow("""
        [steps.with]
        gpus = 1
        run = '"$PYTHON" hold.py 1 1'
        [steps.without]
        run = '"$PYTHON" hold.py 1 1'
        """)
    study.run(expect=1)
    states = {name: row["state"] for name, row in study.tasks().items()}
    assert states == {"with": "done", "without": "failed"}
    assert "cudaErrorNoDevice" in study.log("without")


def test_tasks_share_the_card_without_overbooking_and_peaks_are_recorded(study: Study, card: Card) -> None:
    held = card.memory * 27 // 100  # Three fit; a fourth would run out of memory.
    study.workflow(f"""
        [items.i]
        range = "1-6"
        [steps.share]
        each = "i"
        gpus = 1
        gpu_memory = "{card.memory * 32 // 100 // MIB}M"
        memory = "1G"
        run = '"$PYTHON" hold.py {held} 3'
        """)
    study.run("--node-cpus", 6)
    spans = [json.loads(line) for line in study.lines("spans")]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 3
    for row in study.tasks().values():
        assert row["attempts"] == 1
        assert held <= row["peak_gpu_memory"] <= held + GIB  # CUDA's context counts too.


def test_a_task_that_runs_out_of_device_memory_is_tried_again_with_more(study: Study, card: Card) -> None:
    study.workflow(f"""
        [items.i]
        range = "1-2"
        [steps.greedy]
        each = "i"
        gpus = 1
        gpu_memory = "{card.memory * 3 // 10 // MIB}M"
        memory = "1G"
        run = '"$PYTHON" hold.py {card.memory * 6 // 10} 1'
        """)
    study.run("--node-cpus", 2)
    assert study.counts() == {"done": 2}
    attempts = sorted(row["attempts"] for row in study.tasks().values())
    assert attempts[0] == 1 and attempts[1] > 1


def test_a_task_too_large_for_the_card_fails_once_it_has_had_it_alone(study: Study, card: Card) -> None:
    study.workflow(f"""
        [steps.huge]
        gpus = 1
        gpu_memory = "{card.memory * 4 // 10 // MIB}M"
        run = '"$PYTHON" hold.py {card.memory * 2} 1'
        """)
    study.run(expect=1)
    assert study.counts() == {"failed": 1}
    assert "OutOfMemoryError" in study.log("huge")


def test_the_whole_example_agrees_with_the_cpu(study: Study, card: Card) -> None:
    use_example(study, "std.toml")
    study.run("--set", "GPUS=1", "--set", "RESULT=std.csv")
    assert f"chunks: 1000 on cuda ({card.name})" in study.log("merge")
    result = np.loadtxt(study.folder / "out/std.csv", delimiter=",", skiprows=1).T
    assert result.shape == (2, 100_000)
    assert_allclose(result[1].std(), (2 * 100_000) ** -0.5, rtol=0.02)  # The sampling error of 100,000 rows.

    strip = (200_000, 400)
    on_cpu, _ = reduce(study.folder / "cpu", chunk_tasks(strip, strip), "draw", 0, "portable")
    assert_allclose(result[:, :200], on_cpu, rtol=0, atol=TOLERANCE)

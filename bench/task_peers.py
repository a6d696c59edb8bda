"""Short tasks on two slots of Dask or TaskVine.

usage: task_peers.py dask|dask-functions|taskvine TASKS. Prints tasks a second, after a warm-up.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def rate(run: Callable[[int], None], tasks: int) -> float:
    run(20)
    start = time.perf_counter()
    run(tasks)
    return tasks / (time.perf_counter() - start)


def start_true(_: int) -> None:
    subprocess.run(["/bin/true"], check=True)


def do_nothing(_: int) -> None:
    pass


def with_dask(function: Callable[[int], None], tasks: int) -> float:
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
                      silence_logs=50) as cluster, Client(cluster) as client:
        return rate(lambda count: client.gather(client.map(function, range(count), pure=False)), tasks)


def with_taskvine(tasks: int) -> float:
    from ndcctools import taskvine

    manager = taskvine.Manager(port=0)  # Without a name, it reports to no catalog server.

    def run(count: int) -> None:
        for _ in range(count):
            manager.submit(taskvine.Task("/bin/true", cores=1))
        while not manager.empty():
            task = manager.wait(5)
            assert task is None or task.successful(), task.result

    worker = subprocess.Popen([Path(sys.executable).with_name("vine_worker"), "--cores=2", "--gpus=0",
                               "--parent-death", "--workspace=worker", "127.0.0.1", str(manager.port)])
    try:
        return rate(run, tasks)
    finally:
        worker.terminate()
        worker.wait()


if __name__ == "__main__":
    peer, size = sys.argv[1], int(sys.argv[2])
    functions = {"dask": start_true, "dask-functions": do_nothing}
    print("result:", with_taskvine(size) if peer == "taskvine" else with_dask(functions[peer], size))

"""The job of examples/chunked-std as users of dask.array and of CuPy write it.

usage: array_peers.py dask|cupy ROWS COLUMNS. Prints the seconds that the computation took, without imports.
"""

import sys
import time
from typing import Any

CHUNK = (10000, 4000)


def with_dask(rows: int, columns: int) -> tuple[Any, float]:
    import dask.array

    start = time.perf_counter()
    generator = dask.array.random.default_rng(0)
    array = generator.standard_normal((rows, columns), chunks=CHUNK, dtype="float32") + 10
    return (array + 1)[::2, ::2].std(axis=0).compute(scheduler="threads"), time.perf_counter() - start


def with_cupy(rows: int, columns: int) -> tuple[Any, float]:
    import cupy

    def moments() -> tuple[Any, Any]:
        kept = (cupy.random.normal(10, 1, CHUNK, dtype=cupy.float32) + 1)[::2, ::2]
        mean = kept.mean(axis=0)
        return mean, cupy.square(kept - mean).mean(axis=0)

    moments()[1].get()  # Starts CUDA and loads the kernels.
    start = time.perf_counter()
    strips = []
    for _ in range(columns // CHUNK[1]):
        means, variances = map(cupy.stack, zip(*(moments() for _ in range(rows // CHUNK[0]))))
        strips.append(cupy.sqrt(variances.mean(axis=0) + means.var(axis=0)))
    return cupy.concatenate(strips).get(), time.perf_counter() - start


if __name__ == "__main__":
    deviations, seconds = {"dask": with_dask, "cupy": with_cupy}[sys.argv[1]](*map(int, sys.argv[2:]))
    assert len(deviations) == int(sys.argv[3]) // 2 and abs(deviations - 1).max() < 0.1, deviations
    print("result:", seconds)

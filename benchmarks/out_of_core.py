"""LinearSVC on Dask arrays: one too large for the workers, and covtype beside a fit in memory.

Run as `python -m benchmarks.out_of_core`; covtype needs FASTSMO_DATA. Linux or macOS.
"""

import resource
import sys
import time

import dask.array as da
import numpy as np
from distributed import LocalCluster, wait

from benchmarks.suite.datasets import Dataset, Unavailable
from benchmarks.timing import best_time
from fastsmo import LinearSVC

WORKERS, WORKER_BYTES = 2, 500e6
ROWS, FEATURES, BLOCK_ROWS = 10_400_000, 50, 50_000


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def cluster(memory_limit):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    return LocalCluster(n_workers=WORKERS, memory_limit=memory_limit, **options)


def label(X):
    """The side of a hyperplane, with noise that is a function of the row."""
    return X @ np.linspace(-1, 1, FEATURES) + np.sin(1e4 * X[:, 0]) > 0


def too_large():
    X = da.random.default_rng(0).random((ROWS, FEATURES), chunks=(BLOCK_ROWS, -1))
    y = X.map_blocks(label, drop_axis=1, dtype=bool)
    with cluster(WORKER_BYTES) as workers, workers.get_client() as client:
        started = time.perf_counter()
        model = LinearSVC().fit(X, y)
        seconds = time.perf_counter() - started
        peaks = ", ".join(f"{peak:.0f}" for peak in client.run(peak_megabytes).values())
    print(
        f"generated, {X.nbytes / 1e9:.2f} GB on workers limited to "
        f"{WORKERS * WORKER_BYTES / 1e9:.2f} GB in all: {seconds:.1f} s, {model.n_iter_} steps, "
        f"gap {model.dual_gap_:.1e}; peak MB: workers {peaks}, client {peak_megabytes():.0f}"
    )


def covtype():
    X, y = Dataset("covtype", scale="standard", positive=2).load()
    in_memory = best_time(LinearSVC().fit, X, y)
    rows = -(-len(X) // WORKERS)
    with cluster("auto") as workers, workers.get_client() as client:
        blocks = client.persist([da.from_array(X, (rows, -1)), da.from_array(y, rows)])
        wait(blocks)
        on_workers = best_time(LinearSVC().fit, *blocks, budget=5)
    print(
        f"covtype: {on_workers:.3f} s on the workers, {in_memory:.3f} s in memory "
        f"({on_workers / in_memory:.1f}x)"
    )


if __name__ == "__main__":
    too_large()
    try:
        covtype()
    except Unavailable as reason:
        print(f"covtype skipped: {reason}")

"""An RBF SVC on two one-thread Dask workers. Linux or macOS.

python -m benchmarks.cluster covtype    # beside the fit in memory; needs FASTSMO_DATA
python -m benchmarks.cluster generated  # on rows that are twice the workers' memory
"""

import argparse
import time
from collections import Counter
from unittest import mock

import dask.array as da
import numpy as np
import psutil
from distributed import wait

from benchmarks.out_of_core import WORKERS, cluster, peak_megabytes
from benchmarks.suite.datasets import Dataset
from fastsmo import SVC
from fastsmo._dask.kernel_rounds import Rounds

FEATURES, BLOCK_ROWS, WORKER_BYTES = 125, 20_000, 500e6


def loopback_bytes():
    """Every hop between the client, the scheduler and the workers; and any other program's."""
    counters = psutil.net_io_counters(pernic=True)
    return sum(counters[name].bytes_sent for name in ("lo", "lo0") if name in counters)


def measured_fit(model, X, y, client):
    """Fit, print what that took, and return the seconds."""
    SVC().fit(da.eye(16, chunks=16).rechunk((2, -1)), np.arange(16) % 2)  # the workers import it
    tally, solve, move = Counter(), Rounds.solve, Rounds.move

    def timed_solve(self, offer, moving):
        started, used = time.perf_counter(), time.process_time()
        values = solve(self, offer, moving)
        tally.update(rounds=1, seconds=time.perf_counter() - started, offered=len(offer.rows))
        tally.update(cpu=time.process_time() - used)
        return values

    def counted_move(self, offer, values):
        tally["moved"] += np.count_nonzero(values[0] != offer.variables[0]["alpha"])
        return move(self, offer, values)

    def workers_cpu():
        return sum(client.run(time.process_time).values())

    with mock.patch.multiple(Rounds, solve=timed_solve, move=counted_move):
        cpu, sent, started = workers_cpu(), loopback_bytes(), time.perf_counter()
        model.fit(X, y)
        seconds, sent = time.perf_counter() - started, loopback_bytes() - sent
    peaks = ", ".join(f"{peak:.0f}" for peak in client.run(peak_megabytes).values())
    print(
        f"{X.shape[0]:,} rows, {X.nbytes / 1e6:,.0f} MB: {seconds:.1f} s, "
        f"{len(model.support_):,} support vectors, KKT gap under {model.kkt_gap_:.1e}\n"
        f"  {tally['rounds']} rounds, {tally['offered']:,} rows offered, {tally['moved']:,} moved, "
        f"{sent / 1e6:,.0f} MB sent\n"
        f"  the client solves for {tally['seconds'] / seconds:.0%} of the time; CPU seconds: "
        f"{tally['cpu']:.1f} for that, {workers_cpu() - cpu:.1f} on the workers\n"
        f"  peak MB: workers {peaks}; client and scheduler {peak_megabytes():.0f}"
    )
    return seconds


def rings(U):
    """Uniform numbers become two rings with a gap between them, and faint noise."""
    angle, radius = 2 * np.pi * U[:, 0], 1 + U[:, 1] + 0.3 * (U[:, 1] > 0.5)
    X = 0.02 * U
    X[:, 0], X[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
    return X


def generated(n_rows):
    """No block is kept, so every pass generates them all again."""
    U = da.random.default_rng(0).random((n_rows, FEATURES), chunks=(BLOCK_ROWS, -1))
    X = U.map_blocks(rings, dtype=float)
    y = X.map_blocks(lambda X: np.hypot(X[:, 0], X[:, 1]) > 1.65, drop_axis=1, dtype=bool)
    print(f"The workers are limited to {WORKERS * WORKER_BYTES / 1e6:.0f} MB in all.")
    with cluster(WORKER_BYTES) as workers, workers.get_client() as client:
        measured_fit(SVC(C=10), X, y, client)


def covtype(n_rows, in_memory):
    parameters = {"C": 10, "gamma": 0.1}
    with cluster("auto") as workers, workers.get_client() as client:
        # Only now, or the workers would inherit this process's peak.
        X, y = Dataset("covtype", scale="standard", positive=2).load()
        if n_rows and n_rows < len(X):
            chosen = np.sort(np.random.default_rng(0).choice(len(X), n_rows, replace=False))
            X, y = X[chosen], y[chosen]
        addresses, parts = list(client.nthreads()), []
        for b, rows in enumerate(np.array_split(np.arange(len(X)), 2 * WORKERS)):
            sent = client.scatter([X[rows], y[rows]], workers=addresses[b % WORKERS], hash=False)
            pairs = zip(sent, (X, y), strict=True)
            parts.append([da.from_delayed(s, (len(rows), *a.shape[1:]), a.dtype) for s, a in pairs])
        blocks = client.persist([da.concatenate(column) for column in zip(*parts, strict=True)])
        wait(blocks)
        print(f"The client's peak is {peak_megabytes():.0f} MB already, from loading the rows.")
        seconds = measured_fit(SVC(**parameters), *blocks, client)
    if in_memory:
        started = time.perf_counter()
        model = SVC(**parameters, n_jobs=WORKERS).fit(X, y)
        own = time.perf_counter() - started
        print(
            f"in memory, on {WORKERS} threads: {own:.1f} s, {len(model.support_):,} support "
            f"vectors; the workers take {seconds / own:.2f} times as long"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=["covtype", "generated"])
    parser.add_argument("--rows", type=int, help="by default all of covtype, or 2,000,000")
    parser.add_argument("--skip-in-memory", action="store_true")
    arguments = parser.parse_args()
    if arguments.case == "covtype":
        covtype(arguments.rows, not arguments.skip_in_memory)
    else:
        generated(arguments.rows or 2_000_000)

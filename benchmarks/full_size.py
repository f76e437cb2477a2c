"""Time and peak memory of single fits on whole datasets, each in a fresh process.

Run as `python -m benchmarks.full_size`, with FASTSMO_DATA set. Linux only.
"""

import importlib
import multiprocessing
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.suite.datasets import Dataset
from benchmarks.timing import selection_parser

COVTYPE = Dataset("covtype", scale="standard", positive=2)
CASES = {  # the dataset, how many times it is stacked, the estimator and its parameters
    "covtype-rbf": (COVTYPE, 1, "SVC", {"C": 10, "gamma": 0.1}),
    "covtype-linear-kernel": (COVTYPE, 1, "SVC", {"kernel": "linear"}),
    "mnist-rbf": (Dataset("mnist", scale=255), 1, "SVC", {"C": 10}),
    "a9a-x10-hinge": (Dataset("a9a"), 10, "LinearSVC", {"loss": "hinge"}),
    "a9a-x10-squared": (Dataset("a9a"), 10, "LinearSVC", {}),
}


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(name, library):
    dataset, copies, estimator, params = CASES[name]
    X, y = dataset.load()
    if copies > 1:
        X, y = sp.vstack([X] * copies, format="csr"), np.tile(y, copies)
    model = getattr(importlib.import_module(library), estimator)(**params)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak reached while loading
    before, started = megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y)
    seconds, peak = time.perf_counter() - started, megabytes("VmHWM")
    print(
        f"{name:22} {library:12} {seconds:8.2f} s  peak {peak:5.0f} MB, {peak - before:4.0f} of "
        f"them the fit's  score {model.score(X[:10_000], y[:10_000]):.4f}",
        flush=True,
    )


def main():
    parser = selection_parser(__doc__, CASES, ["fastsmo", "sklearn.svm"])
    parser.set_defaults(contenders=["fastsmo"])
    arguments = parser.parse_args()
    for name in arguments.cases:
        for library in arguments.contenders:
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=measure, args=(name, library))
            process.start()
            process.join()


if __name__ == "__main__":
    main()

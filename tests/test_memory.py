"""Working memory keeps to `cache_size`, a copy or two of X, and a few numbers per row."""

import gc
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from processes import in_child
from samples import MODELS, blobs, cases, each, fitted, problem, sparse_blobs

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM

MIB = 2**20
ROW_BYTES = 40 * 8  # "a few numbers" per row and class


def traced(work):
    """The bytes that `work` leaves allocated, and the most that it held."""
    tracemalloc.start()
    try:
        work()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def size_of(X):
    return X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes


def test_the_compiled_solvers_memory_is_traced():
    X, y = blobs(1500, 400, sep=0)
    small, large = (traced(lambda mib=mib: SVC(cache_size=mib).fit(X, y))[1] for mib in (1, 50))
    assert large > small + 2 * MIB


@cases(
    "case",
    {
        "few features": (SVC(cache_size=1), {"n": 8000}),
        "row cache": (SVC(cache_size=8), {"n": 3000, "d": 300}),
        "pairs side by side": (SVC(cache_size=4, n_jobs=4), {"n": 4000, "d": 100, "k": 5}),
        "linear kernel": (SVC(cache_size=1, kernel="linear"), {"n": 20_000, "d": 60}),
        "regression": (SVR(cache_size=2), {"n": 4000}),
        "one class": (OneClassSVM(cache_size=2), {"n": 6000}),
        "wide sparse": (SVC(cache_size=2), {"n": 2000, "d": 100_000, "make": sparse_blobs}),
        "widest sparse": (SVC(cache_size=2), {"n": 2000, "d": 10**7, "make": sparse_blobs}),
    },
)
def test_kernel_fits_keep_to_their_budget(case):
    model, shape = case
    X, y = problem(model, **shape)
    fitted(type(model))  # so that lazy imports are not counted
    kept, peak = traced(lambda: model.fit(X, y).predict(X[:100]))
    per_row = ROW_BYTES * len(y) * shape.get("k", 1)
    assert peak - kept < (model.cache_size + 2) * MIB + 2 * size_of(X) + per_row


@cases(
    "model",
    {
        "Newton": LinearSVC(C=0.01, dual=False),
        "descent": LinearSVC(C=0.01, loss="hinge", dual=True),
        "L1": LinearSVC(C=0.01, penalty="l1"),
        "Crammer-Singer": LinearSVC(C=0.01, multi_class="crammer_singer"),
        "regression": LinearSVR(C=0.01),
    },
)
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
def test_linear_models_copy_float32_at_most_once(model, layout):
    X, y = problem(model, 12_000, 150)
    X = layout(np.float32(X))
    peak = traced(lambda: model.fit(X, y).predict(X))[1]
    assert peak < size_of(X) + ROW_BYTES * len(y) + 2 * MIB


def test_prediction_never_holds_the_kernel_matrix():
    model, queries = SVC().fit(*blobs(2000, sep=0)), blobs(20_000)[0]
    assert traced(lambda: model.predict(queries))[1] < ROW_BYTES * 20_000 + 2 * MIB


@each(MODELS)
def test_repeated_fits_leak_nothing(Model):
    X, y = problem(Model, 1100)

    def fit_and_predict(times):
        for _ in range(times):
            Model().fit(X, y).predict(X)

    fit_and_predict(1)
    assert traced(lambda: fit_and_predict(5))[0] < 8 * len(y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
@pytest.mark.skipif(
    sys.platform == "linux" and "asan" in Path("/proc/self/maps").read_text(),
    reason="AddressSanitizer cannot run under such a limit",
)
@in_child
def test_running_out_of_memory_is_a_memory_error():
    import resource

    small = blobs()
    large = [
        (SVC(cache_size=4000, n_jobs=1), blobs(30_000, 300, sep=0)),
        (LinearSVC(n_jobs=1), sparse_blobs(d=10**9)),
    ]
    want = [model.fit(*small).decision_function(small[0]) for model, _ in large]
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    hard_limit = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 20 * MIB, hard_limit))
    for (model, data), values in zip(large, want, strict=True):
        with pytest.raises(MemoryError):
            model.fit(*data)
        assert_array_equal(model.decision_function(small[0]), values)

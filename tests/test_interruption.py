"""Ctrl-C stops long work promptly, leaks nothing, and keeps the last model."""

import gc
import signal
import threading
import time
import tracemalloc

import pytest
from numpy.testing import assert_array_equal
from oracles import outputs
from samples import blobs, cases, problem, sparse_blobs
from sklearn.base import clone

from fastsmo import SVC, SVR, LinearSVC, OneClassSVM

# Left alone, each of these takes many seconds.
LONG_FITS = {
    "one pair": (SVC(), {"n": 150_000, "d": 20}),
    "pairs side by side": (SVC(), {"n": 200_000, "d": 20, "k": 5}),
    "one-class start-up": (OneClassSVM(), {"n": 300_000, "d": 20}),
    "regression": (SVR(), {"n": 150_000, "d": 20}),
    "linear kernel": (SVC(kernel="linear"), {"n": 20_000, "d": 500}),
    "Newton": (LinearSVC(loss="hinge", tol=1e-12), {"n": 30_000, "d": 200, "k": 30}),
    "descent": (
        LinearSVC(loss="hinge", C=100, dual=True),
        {"n": 100_000, "d": 3000, "k": 20, "make": sparse_blobs},
    ),
    "L1": (LinearSVC(penalty="l1"), {"n": 30_000, "d": 3000, "k": 20, "make": sparse_blobs}),
    "Crammer-Singer": (
        LinearSVC(multi_class="crammer_singer", C=100),
        {"n": 50_000, "d": 50, "k": 20},
    ),
}


def assert_interruptible(work):
    """Time is the caller's own processor time, which a busy machine does not stretch."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    threads, started = set(threading.enumerate()), time.thread_time()
    gc.disable()  # memory must come back at once, not at some later collection
    tracemalloc.start()
    try:
        timer.start()
        try:
            work()
        except KeyboardInterrupt:
            pass
        else:
            pytest.fail("the work ended before the interruption")
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        timer.cancel()
        timer.join()
        tracemalloc.stop()
        gc.enable()
        signal.signal(signal.SIGINT, handler)
    assert time.thread_time() - started < 1.3
    assert kept < 300_000
    assert set(threading.enumerate()) <= threads


@cases("case", LONG_FITS)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_fit(case, n_jobs):
    model, shape = case
    small = problem(model)
    model = clone(model).set_params(n_jobs=n_jobs).fit(*small)
    want, large = outputs(model, small[0]), problem(model, **shape)
    assert_interruptible(lambda: model.fit(*large))
    assert_array_equal(outputs(model, small[0]), want)
    assert_array_equal(outputs(model.fit(*small), small[0]), want)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_predict(n_jobs):
    X, y = blobs(1_000_000, 8, sep=0)
    model = SVC(n_jobs=n_jobs, C=1e-3, tol=1e-7).fit(X[:8000], y[:8000])
    want = model.decision_function(X[:100])
    model.predict(X[:5000])  # which packs the model in float32, once and for all
    assert_interruptible(lambda: model.predict(X))
    assert_array_equal(model.decision_function(X[:100]), want)

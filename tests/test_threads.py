"""Threads change how long a fit takes, and nothing else."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from oracles import outputs
from processes import in_child, run_python
from samples import allow_probability, cases, problem, sparse_blobs
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from fastsmo._estimators import base
from fastsmo._parallel.threads import one_blas_thread, thread_count

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
SPARSE = {"make": sparse_blobs, "per_row": 30}
# Each is large enough for helper threads to be called in.
FITS = {
    "one pair": (SVC(), {"n": 3000, "d": 20}),
    "scouted": (SVC(), {"n": 6000}),
    "mirrored": (SVC(), {"n": 2100, "d": 300, "sep": 0.3}),
    "rescued": (SVC(C=1e5), {"n": 1500}),
    "many pairs": (SVC(), {"n": 2400, "k": 6}),
    "cached pairs": (NuSVC(), {"n": 1600, "d": 300, "k": 5}),
    "small cache": (SVC(cache_size=1), {"n": 1200, "d": 300}),
    "probability": (SVC(probability=True, random_state=0), {"n": 1500, "k": 5}),
    "sparse kernel": (SVC(), {"n": 1500, **SPARSE}),
    "linear kernel": (SVC(kernel="linear"), {"n": 12_000, "d": 30, "k": 4}),
    "SVR": (SVR(), {"n": 2000, "d": 20}),
    "NuSVR": (NuSVR(), {"n": 2000, "d": 20}),
    "OneClassSVM": (OneClassSVM(), {"n": 3000, "d": 20}),
    "Newton": (LinearSVC(dual=False), {"n": 8000, "d": 150, "k": 3}),
    "conjugate gradients": (LinearSVC(dual=False), {"n": 4000, "d": 3000, **SPARSE}),
    "descent": (LinearSVC(loss="hinge", dual=True), {"n": 2000, "d": 3000, "k": 9, **SPARSE}),
    "L1": (LinearSVC(penalty="l1"), {"n": 3000, "d": 40, "k": 6}),
    "Crammer-Singer": (LinearSVC(multi_class="crammer_singer"), {"n": 3000, "d": 20, "k": 4}),
    "LinearSVR": (LinearSVR(), {"n": 20_000, "d": 20}),
}


def fingerprint(name, n_jobs=None):
    model, shape = FITS[name]
    X, y = problem(model, **shape)
    model = clone(model).set_params(n_jobs=n_jobs).fit(X, y)
    predict = getattr(model, "predict_proba", model.predict)
    return model.intercept_, model.n_iter_, outputs(model, X), predict(X[:200])


def helper_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("fastsmo")}


@allow_probability
@pytest.mark.parametrize("name", FITS)
def test_the_model_is_identical_for_any_n_jobs(name):
    alone = fingerprint(name, 1)
    for n_jobs in (2, 5):
        assert_equal(fingerprint(name, n_jobs), alone)
    assert not helper_threads()


@pytest.mark.parametrize("name", ["Newton", "L1", "linear kernel"])
def test_blas_threads_neither_matter_nor_change(name):
    results = []
    for limit in (1, 2):
        with threadpool_limits(limit, "blas"):
            before = threadpool_info()
            results.append(fingerprint(name))
            assert threadpool_info() == before
    assert_equal(*results)


def test_fits_in_several_python_threads():
    names = ["one pair", "many pairs", "Newton", "descent", "descent", "LinearSVR"]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fingerprint, names))
    assert_equal(together, [fingerprint(name) for name in names])
    assert threadpool_info() == before


@cases("model", {"kernel": SVC(), "linear": LinearSVC()})
def test_one_model_predicts_in_several_python_threads(model):
    X, y = problem(model, 1500, k=3)
    model.fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.decision_function, np.split(X, 10)))
    assert_array_equal(np.concatenate(parts), model.decision_function(X))


@needs_fork
@in_child
def test_a_forked_child_fits_after_its_parent():
    jobs = [("one pair", 2), ("many pairs", 2), ("Newton", 2)]
    want = [fingerprint(*job) for job in jobs]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_equal(pool.starmap_async(fingerprint, jobs).get(300), want)


@pytest.fixture
def threads_used(monkeypatch):
    """How many threads each fit has had, when it ends."""
    counts, fitting = [], base.fitting

    @contextmanager
    def counting(*arguments, **options):
        with fitting(*arguments, **options) as team:
            yield team
            counts.append(team.pool.n_threads if team.pool else 1)

    monkeypatch.setattr(base, "fitting", counting)
    return counts


@cases("limits", {"n_jobs": (1, None), "threadpoolctl": (None, 1)})
@pytest.mark.parametrize("name", ["one pair", "many pairs", "Newton", "descent"])
def test_a_limit_of_one_starts_no_thread(name, limits, threads_used):
    n_jobs, limit = limits
    with threadpool_limits(limit):
        fingerprint(name, n_jobs)
    fingerprint(name, 2)
    assert threads_used == [1, 2]


@pytest.mark.parametrize("model", [SVC(), SVR(), LinearSVC()], ids=repr)
def test_a_tiny_fit_starts_no_thread(model, threads_used):
    clone(model).set_params(n_jobs=64).fit(*problem(model, 30))
    assert threads_used == [1]


LARGE_FITS = {
    "one pair": (SVC(), {"n": 20_000, "d": 30}),
    "a few pairs": (SVC(), {"n": 15_000, "d": 30, "k": 3}),
    "SVR": (SVR(), {"n": 10_000, "d": 30}),
}


@cases("case", LARGE_FITS)
def test_a_large_fit_offers_work_to_every_thread(case, threads_used):
    """A thread is started only for a job with a chunk for it, or for a task."""
    model, shape = case
    clone(model).set_params(n_jobs=64).fit(*problem(model, **shape))
    assert threads_used == [64]


def fit_and_say_so():
    for name in ("one pair", "many pairs"):
        assert_equal(fingerprint(name, 2), fingerprint(name, 1))
    print("done")


@cases(
    "ending",
    {
        "after the main thread": "threading.Thread(target=lambda: "
        "(threading.main_thread().join(), fit_and_say_so())).start()",
        "at exit": "atexit.register(fit_and_say_so)",
    },
)
def test_fits_work_while_python_ends(ending):
    imports = "import atexit, threading; from test_threads import fit_and_say_so"
    assert run_python("-c", f"{imports}; {ending}") == "done\n"


@needs_fork
@in_child
def test_a_child_forked_while_another_thread_limits_blas_is_free_of_the_limit():
    barrier = threading.Barrier(2)

    def hold():
        with one_blas_thread():
            barrier.wait(), barrier.wait()

    before, thread = threadpool_info(), threading.Thread(target=hold)
    thread.start(), barrier.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        barrier.wait(), thread.join()
        assert_equal(pool.apply_async(fingerprint, ("Newton", 2)).get(300), fingerprint("Newton"))
        assert pool.apply(threadpool_info) == threadpool_info() == before


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
@in_child
def test_fits_under_each_joblib_backend(backend):
    names = ["one pair", "many pairs", "Newton"]
    with joblib.parallel_config(backend):
        want = [fingerprint(name, 2) for name in names]
        got = joblib.Parallel(2)(joblib.delayed(fingerprint)(name, 2) for name in names)
    assert_equal(got, want)


@in_child
def test_the_default_is_the_physical_cores_counted_once():
    asked = []
    joblib.cpu_count = lambda only_physical_cores=False: asked.append(only_physical_cores) or 1
    assert (thread_count(None), thread_count(-1), asked) == (1, 1, [True])


def test_negative_n_jobs_count_back_from_all_cores():
    assert thread_count(-1) == thread_count(None) <= joblib.cpu_count()
    assert thread_count(-2) == max(1, thread_count(None) - 1)
    assert thread_count(-1000) == 1


@pytest.mark.parametrize("limit", [{"OMP_NUM_THREADS": "1"}, {"LOKY_MAX_CPU_COUNT": "1"}], ids=str)
def test_limits_in_the_environment(limit):
    assert "threads: 1\n" in run_python("-c", "import fastsmo; fastsmo.show_config()", **limit)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_affinity_is_obeyed():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert "threads: 1\n" in run_python("-c", f"import fastsmo; {pin}; fastsmo.show_config()")


@in_child
def test_joblibs_workers_share_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(thread_count)(None)]) == [1]

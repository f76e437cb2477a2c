"""Against a real cluster: two worker processes on loopback."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from oracles import linear_gap
from samples import blobs, each, problem, sparse_blobs, uneven_weights
from sklearn.base import clone
from sklearn.callback import FitCallback

from fastsmo import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, PathSearchCV

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

UNEVEN = (150, 0, 1, 49, 100)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as made:
        yield made


def blocks(X, lengths=UNEVEN):
    return da.from_array(X, chunks=(lengths, -1), asarray=False)


def assert_same_optimum(model, X, y, lazy, lazy_y, weights=None):
    local = clone(model).set_params(tol=1e-9).fit(X, y, weights)
    model.set_params(tol=1e-7).fit(lazy, lazy_y, weights)
    assert model.dual_gap_ <= 1e-7
    assert_allclose(model.coef_, local.coef_, atol=5e-3)
    assert_allclose(model.intercept_, local.intercept_, atol=5e-3)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(class_weight="balanced"),
        LinearSVC(loss="hinge", intercept_scaling=3),
        LinearSVR(epsilon=0.1),
        LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False),
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_uneven_empty_and_one_class_blocks_reach_the_optimum(client, model, form):
    X, y = problem(type(model), 300, 4, 3)
    order = np.argsort(y)
    X, y, weights = X[order], y[order], uneven_weights(300)
    assert_same_optimum(model, X, y, blocks(form(X)), da.from_array(y, chunks=70), weights)
    assert linear_gap(model, X, y, weights) < 1e-6


def test_wide_rows_need_no_hessian(client):
    X, y = sparse_blobs(300, 1500)
    assert_same_optimum(LinearSVC(C=0.1), X, y, blocks(X, (200, 100)), y)


def test_string_labels_split_columns_and_unknown_lengths(client):
    X, y = blobs(300)
    labels, keep = np.array(["no", "yes"])[y], X[:, 1] > -1
    lazy = da.from_array(X, chunks=(100, 2))[da.from_array(keep, chunks=100)]
    model = LinearSVC()
    assert_same_optimum(model, X[keep], labels[keep], lazy, labels[keep])
    assert_array_equal(model.predict(lazy).compute(), model.predict(X[keep]))


def test_rows_stay_on_the_workers(client):
    X, y = blobs(100_000, 20)
    lazy, lazy_y = client.persist([blocks(X, (25_000,) * 4), da.from_array(y, chunks=25_000)])
    distributed.wait([lazy, lazy_y])
    with distributed.get_task_stream(client) as stream:
        model = LinearSVC().fit(lazy, lazy_y)
    assert model.dual_gap_ < 1e-4
    assert max(task["nbytes"] for task in stream.data if "fastsmo" in str(task["key"])) < 10_000


class KillAWorker(FitCallback):
    def __init__(self, pid):
        self.pid = pid

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        if self.pid:
            os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self.pid = None


def test_a_fit_survives_the_loss_of_a_worker(client):
    X, y = blobs(1200)
    lazy = blocks(X, (200,) * 6).map_blocks(np.copy).persist()
    distributed.wait(lazy)
    before = client.run(os.getpid)
    killer = KillAWorker(before[next(w for w, keys in client.has_what().items() if keys)])
    model = LinearSVC(loss="hinge", tol=1e-7).set_callbacks(killer).fit(lazy, y)
    assert killer.pid is None
    assert model.n_iter_ > 1
    assert linear_gap(model, X, y) < 1e-6
    client.wait_for_workers(2)
    assert client.run(os.getpid) != before


@each([SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, SGDSVC])
@pytest.mark.parametrize("k", [2, 3])
def test_prediction_is_lazy(client, Model, k):
    X, y = problem(Model, 300, 4, k)
    model = Model().fit(X, y)
    methods = [
        getattr(model, name) for name in ("predict", "decision_function") if hasattr(model, name)
    ]
    pairs = [(method(blocks(X)), method(X)) for method in methods]
    model.fit(-X, y)  # must not reach the lazy results
    for lazy, expected in pairs:
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM(), SGDSVC()], ids=str)
def test_other_models_refuse_to_gather(model):
    X, y = blobs(300)
    with pytest.raises(TypeError, match=r"X\.compute\(\)"):
        model.fit(blocks(X), y)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda X, y: (LinearSVC(penalty="l1"), X, y), "penalty='l2'"),
        (lambda X, y: (LinearSVC(), np.where(X > 3, np.nan, X), y), "NaN"),
        (lambda X, y: (LinearSVC(), X, y[1:]), "inconsistent"),
        (lambda X, y: (LinearSVC(), X, 0 * y), "greater than one"),
    ],
)
def test_bad_input(client, change, message):
    model, X, y = change(*blobs(300))
    with pytest.raises(ValueError, match=message):
        model.fit(blocks(X), y)


@pytest.mark.filterwarnings("ignore:The best")
def test_a_search_sends_its_data_once(client):
    X, y = blobs(600, 20)
    search = PathSearchCV(SVC(), {"C": [0.1, 1, 10]}, refit=False)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(scores, expected)
    assert stream.data
    events = client.get_events("all")
    n_scattered = sum(event[1]["count"] for event in events if event[1]["action"] == "scatter")
    assert n_scattered == 2  # X and y, not one of each per fold


def test_dask_is_imported_only_when_needed():
    code = "import sys, fastsmo; fastsmo.LinearSVC().fit([[0], [1]], [0, 1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "distributed"} & set(modules)

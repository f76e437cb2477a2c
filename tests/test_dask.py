"""Against a real cluster: two worker processes on loopback."""

import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from oracles import linear_gap
from releases import FitCallback, needs_callbacks
from samples import blobs, cases, each, problem, sparse_blobs, uneven_weights
from sklearn.base import clone

from fastsmo import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, PathSearchCV

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

UNEVEN = (150, 0, 1, 49, 100)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # it may move small blocks
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as made,
    ):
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
    X = da.random.default_rng(0).standard_normal((100_000, 20), chunks=(25_000, -1))
    lazy = X.persist()
    # Each block of y is made beside its rows, so that Dask has no reason to move either.
    lazy_y = lazy.map_blocks(lambda x: x[:, 0] > np.sin(99 * x[:, 1]), drop_axis=1, dtype=bool)
    lazy_y = lazy_y.persist()
    distributed.wait([lazy, lazy_y])
    client.run(lambda dask_worker: dask_worker.transfer_incoming_log.clear())
    with distributed.get_task_stream(client) as stream:
        model = LinearSVC().fit(lazy, lazy_y)
    assert model.dual_gap_ < 1e-4
    ours = [task for task in stream.data if str(task["key"]).startswith(("apply", "summarise"))]
    assert max(task["nbytes"] for task in ours) < 10_000
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
    assert all(entry["total"] < X.nbytes / 8 for log in logs.values() for entry in log)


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


@needs_callbacks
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


def test_crammer_singer_is_fitted_for_two_classes_only(threads):
    X, y = blobs(300)
    model = LinearSVC(multi_class="crammer_singer", tol=1e-9)
    assert_allclose(clone(model).fit(blocks(X), y).coef_, model.fit(X, y).coef_, atol=1e-3)
    with pytest.raises(ValueError, match="three or more classes only with multi_class='ovr'"):
        model.fit(blocks(X), np.arange(300) % 3)


def test_sgd_refuses_to_gather():
    X, y = blobs(300)
    with pytest.raises(TypeError, match=r"X\.compute\(\)"):
        SGDSVC().fit(blocks(X), y)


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


COLUMNS = list("abc")
REORDERINGS = {
    "merge": lambda f: f.merge(dd.from_pandas(pd.DataFrame({"key": range(50), "z": 1}), 3)),
    "sort": lambda f: f.sort_values("key"),
    "shuffle": lambda f: f.shuffle("key"),
    "index": lambda f: f.set_index("key"),
}


@pytest.fixture
def table():
    X, y = blobs(600, 3)
    more = {"y": y, "w": uneven_weights(600), "key": np.arange(600) * 7 % 50}
    return pd.DataFrame(X, columns=COLUMNS).assign(**more)


@pytest.fixture
def threads():
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        yield


def columns_of(frame):
    return frame[COLUMNS] * 2, frame["y"] > 0, frame["w"]


@cases("reorder", REORDERINGS)
@pytest.mark.parametrize("how", ["threads, disk", "sync, tasks", "cluster, p2p"])
def test_rows_stay_in_step_after_a_shuffle(client, table, reorder, how):
    scheduler, method = how.split(", ")
    scheduler = client if scheduler == "cluster" else scheduler
    local = LinearSVC(loss="hinge" if reorder is REORDERINGS["merge"] else "squared_hinge")
    model = clone(local).set_params(tol=1e-4)
    scorers = (
        local.set_params(tol=1e-8).fit(*columns_of(table)),
        LinearSVR(loss="squared_epsilon_insensitive").fit(*columns_of(table)),
        SVC().fit(*columns_of(table)),
        SVR().fit(*columns_of(table)),
    )
    with dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": method}):
        lazy = columns_of(reorder(dd.from_pandas(table, 3)))
        model.fit(*lazy)
        scores = [scorer.score(*lazy) for scorer in scorers]
    assert_allclose(model.coef_, local.coef_, atol=0.02)
    assert_allclose(scores, [scorer.score(*columns_of(table)) for scorer in scorers])


@cases("reorder", REORDERINGS)
@cases(
    "split",
    {
        "values": lambda f: (f[COLUMNS].values, f["y"].values),
        "arrays": lambda f: (f[COLUMNS].to_dask_array(True), f["y"].to_dask_array(True)),
        "y in memory": lambda f: (f[COLUMNS], f["y"].compute()),
        "X persisted": lambda f: (f[COLUMNS].persist(), f["y"]),
    },
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_separate_shuffles_are_refused_until_the_frame_is_persisted(threads, table, reorder, split):
    frame, local = reorder(dd.from_pandas(table, 3)), SGDSVC().fit(table[COLUMNS], table["y"])
    for method in (LinearSVC().fit, local.score):
        with pytest.raises(ValueError, match=r"frame\.persist\(\)"):
            method(*split(frame))
    X, y = split(frame.persist())
    assert_same_optimum(LinearSVC(), table[COLUMNS], table["y"], X, y)
    assert local.score(X, y) == local.score(table[COLUMNS], table["y"])


def test_one_array_from_a_shuffled_frame_may_be_split(threads, table):
    both = dd.from_pandas(table, 3).shuffle("key")[[*COLUMNS, "y"]].values
    assert_same_optimum(LinearSVC(), table[COLUMNS], table["y"], both[:, :3], both[:, 3])


def test_rows_that_change_with_each_computation_are_refused(threads, table):
    random = np.random.default_rng(0)
    frame = dd.from_pandas(table, 3).map_partitions(
        lambda part: part.iloc[random.permutation(len(part))].reset_index(drop=True), meta=table
    )
    with pytest.raises(ValueError, match=r"computed again.*persist"):
        LinearSVC().fit(frame[COLUMNS], frame["y"])


def test_an_index_in_another_order_is_refused(threads, table):
    y = dd.from_pandas(table["y"][::-1], 1, sort=False)
    with pytest.raises(ValueError, match="by their index"):
        LinearSVC().fit(dd.from_pandas(table[COLUMNS], 1), y)


def test_column_names_are_recorded_and_checked(threads, table):
    frame = dd.from_pandas(table, 3)
    model = LinearSVC().fit(frame[COLUMNS], frame["y"])
    assert model.feature_names_in_.tolist() == COLUMNS
    assert_array_equal(model.predict(frame[COLUMNS]).compute(), model.predict(table[COLUMNS]))
    for fitted in (model, SVC().fit(table[COLUMNS], table["y"])):
        with pytest.raises(ValueError, match="feature names"):
            fitted.predict(frame[COLUMNS[::-1]])
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            fitted.predict(frame[COLUMNS].values)
    assert not hasattr(model.fit(frame[COLUMNS].values, frame["y"]), "feature_names_in_")


@pytest.mark.parametrize(
    "dtype",
    ["Int64", "boolean", "Float32", "int8[pyarrow]", "category", "string", "string, category"],
)
@pytest.mark.parametrize("n_partitions", [3, 4, None])
def test_labels_of_any_pandas_dtype(threads, table, dtype, n_partitions):
    table = table.sort_values("y", ignore_index=True)
    X, y = table[COLUMNS].astype({"a": "Float64", "b": "float64[pyarrow]"}), table["y"]
    for name in dtype.split(", "):
        y = y.astype(name)
    lazy = dd.from_pandas(X, 3), dd.from_pandas(y, n_partitions) if n_partitions else y
    model, local = LinearSVC(), LinearSVC().fit(X, y)
    assert_same_optimum(model, X, y, *lazy)
    assert_array_equal(model.classes_, local.classes_, strict=True)
    assert_array_equal(model.predict(lazy[0]).compute(), model.predict(X))
    assert model.score(*lazy) == model.score(X, y)


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_nullable_labels_in_an_array(threads, table):
    X, y = table[COLUMNS].to_numpy(), table["y"].astype("Int64")
    assert_same_optimum(LinearSVC(), X, y, blocks(X, 200), dd.from_pandas(y, 3).values)


def test_a_block_in_another_order_is_refused_only_where_order_matters(threads, table):
    from fastsmo._estimators.dask_data import read_blocks

    random = np.random.default_rng(0)
    both = blocks(table[[*COLUMNS, "y"]].to_numpy(), 200).map_blocks(
        lambda block: random.permutation(block), dtype=float
    )
    assert_same_optimum(LinearSVC(), table[COLUMNS], table["y"], both[:, :3], both[:, 3])
    data = read_blocks(LinearSVC(), both[:, :3], both[:, 3], None, True, len)
    with pytest.raises(ValueError, match="another order"):
        dask.compute(data.map(len))


def test_a_shuffled_frame_is_read_in_one_order(threads, table):
    from fastsmo._estimators.dask_data import read_blocks

    frame = dd.from_pandas(table, 5).shuffle("key")
    data = read_blocks(LinearSVC(), *columns_of(frame), True, len)
    reads = [np.vstack(dask.compute(*data.map(lambda block: block.matrix.X))) for _ in range(3)]
    assert_array_equal(reads[1:], reads[:-1])


def test_y_may_be_a_column_and_the_weight_a_number(threads, table):
    frame, X, y = dd.from_pandas(table, 3), table[COLUMNS], table["y"]
    for column in (frame[["y"]], dd.from_pandas(table[["y"]], 4), frame[["y"]].values):
        assert_same_optimum(LinearSVC(), X, y, frame[COLUMNS], column, 2.0)


def test_a_missing_label_is_refused(threads, table):
    frame = dd.from_pandas(table.assign(y=table["y"].astype("Int64").shift()), 3)
    with pytest.raises(ValueError, match="NaN"):
        LinearSVC().fit(frame[COLUMNS], frame["y"])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("C, unit", [(1e-8, 1), (1, 1e-5)])
def test_a_nearly_flat_objective_is_solved_as_in_memory(threads, loss, C, unit):
    X = unit * np.random.default_rng(0).standard_normal((3000, 6))
    X = X[np.argsort(X[:, 5])]
    y, model = np.arange(3000) >= 1500, LinearSVC(C=C, loss=loss)
    expected = clone(model).fit(X, y).predict(X)
    assert np.mean(model.fit(blocks(X, 500), y).predict(X) == expected) > 0.99


@pytest.mark.parametrize("filled", [slice(5, 6), slice(0, 200), slice(None, None, 9)])
@pytest.mark.parametrize("fill", [1e9, -1e20])
def test_fill_values_in_y_do_not_swamp_the_gap(threads, filled, fill):
    X, y = problem(LinearSVR, 1200, 4, 2)
    y[filled] = fill
    local = LinearSVR(tol=1e-7).fit(X, y)
    assert_allclose(LinearSVR().fit(blocks(X, 200), y).coef_, local.coef_, atol=0.03)


def test_a_warm_start_from_far_away_reaches_the_optimum(threads):
    X, y = blobs(300, k=3)
    model = LinearSVC(loss="hinge", warm_start=True).fit(X * 1e-3, y[::-1])
    assert_same_optimum(model, X, y, blocks(X), y)


def test_a_pass_costs_the_same_in_every_iteration(threads, monkeypatch):
    from fastsmo._dask import linear, linear_tasks

    products, real_place, real_total = [], linear_tasks.LocalRows.place, linear.BlockRows._total

    def place(*args):
        products[-1:] = [count + 1 for count in products[-1:]]
        real_place(*args)

    def one_pass(*args, **kwargs):
        products.append(0)
        return real_total(*args, **kwargs)

    monkeypatch.setattr(linear_tasks.LocalRows, "place", place)
    monkeypatch.setattr(linear.BlockRows, "_total", one_pass)
    X, y = blobs(600)
    LinearSVC(loss="hinge", tol=1e-8).fit(blocks(X, 600), y)
    assert products.count(2) > 3  # the passes that move the bands
    assert max(products) == 2


def test_an_xarray_is_lazy_only_if_its_values_are(threads):
    X, y = blobs(300)
    labelled = pytest.importorskip("xarray").DataArray(X)
    predicted = SVC().fit(labelled, y).predict(labelled)
    assert_array_equal(predicted, SVC().fit(X, y).predict(X), strict=True)
    assert isinstance(predicted, np.ndarray)
    assert_same_optimum(LinearSVC(), X, y, labelled.chunk(100), y)

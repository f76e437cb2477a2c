"""Kernel models on Dask: against two worker processes on loopback, and the local scheduler."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, kkt_gap, outputs
from samples import blobs, cases, dot_kernel, each, problem, sparse_blobs, uneven_weights
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastsmo import SVC, SVR, NuSVC, NuSVR, OneClassSVM, _tuning
from fastsmo._kernels.functions import BUILT_IN

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

from fastsmo._dask.kernel_rounds import Rounds  # noqa: E402

MODELS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
N = 2400  # several working sets, and blocks that are large enough for float32


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as made,
    ):
        yield made


@pytest.fixture
def client(workers):
    with dask.config.set(scheduler=workers), workers.as_current():
        yield workers


@pytest.fixture
def passes(monkeypatch):
    """Per pass that changes the blocks: the rows that it sent, and those that came back."""
    log, send = [], Rounds.send

    def logged(self, steps, sources):
        offer = send(self, steps, sources)
        log.append((0 if sources is None else sources.shape[0], len(offer.rows)))
        return offer

    monkeypatch.setattr(Rounds, "send", logged)
    return log


def before_round(monkeypatch, number, action):
    solve, calls = Rounds.solve, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return solve(*arguments)

    monkeypatch.setattr(Rounds, "solve", interrupted)


def blocks(X):
    """Uneven, with an empty one and one of a single row."""
    n = X.shape[0]
    return da.from_array(X, chunks=((n // 3, 0, 1, n - n // 3 - 1), -1), asarray=False)


def assert_optimal(model, X, y, weights=None):
    assert model.fit_status_ == 0
    assert kkt_gap(model, X, y, weights) <= model.kkt_gap_ + 1e-11
    assert model.kkt_gap_ < model.tol
    assert_array_equal(dense(model.support_vectors_), dense(X[model.support_]))


def assert_as_in_memory(model, X, y, weights=None, lazy=None):
    local = clone(model).fit(X, y, weights)
    model.fit(blocks(X) if lazy is None else lazy, y, weights)
    assert_optimal(model, X, y, weights)
    assert model._gamma == pytest.approx(local._gamma, rel=1e-9)
    assert vars(model).keys() == vars(local).keys()
    assert model.shape_fit_ == local.shape_fit_
    if model.kernel != "sigmoid":  # whose dual has several local optima
        assert_allclose(outputs(model, X[:200]), outputs(local, X[:200]), atol=0.02)
    return local


# ---- On the cluster ----


@each(MODELS)
def test_class_sorted_weighted_blocks_reach_the_optimum(client, Model):
    X, y = problem(Model, N, k=3, make=sparse_blobs if Model in (NuSVC, SVR) else blobs)
    order = np.argsort(y, kind="stable")
    model = Model(class_weight={0: 1.5}) if Model in (SVC, NuSVC) else Model()
    assert_as_in_memory(model, X[order], y[order], uneven_weights(N))


def test_a_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    X, y = blobs(4000, sep=1)
    lazy = da.from_array(X, (1000, -1)).map_blocks(np.copy).persist()
    distributed.wait(lazy)
    with dask.config.set(scheduler="synchronous"):
        want = SVC().fit(da.from_array(X, (1000, -1)), y)
    before = client.run(os.getpid)

    def kill():
        states = client.has_what().items()
        address = next(w for w, keys in states if any("apply" in str(key) for key in keys))
        os.kill(before[address], getattr(signal, "SIGKILL", signal.SIGTERM))

    before_round(monkeypatch, 3, kill)
    model = SVC().fit(lazy, y)
    assert_optimal(model, X, y)
    assert_array_equal(model.dual_coef_, want.dual_coef_)
    client.wait_for_workers(2)
    assert client.run(os.getpid) != before


def test_ctrl_c_keeps_the_last_model_and_the_cluster(client, monkeypatch):
    X, y = blobs(N)
    model = SVC().fit(X[:100], y[:100])
    want = model.decision_function(X)

    def interrupt():
        raise KeyboardInterrupt

    before_round(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(blocks(X), y)
    assert_array_equal(model.decision_function(X), want)
    assert_optimal(model.fit(blocks(X), y), X, y)


def test_a_frame_with_names_and_string_labels(client):
    X, y = blobs(N, k=3)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.array(list("rgb"))[y])
    frame = dd.from_pandas(table, 3)
    model = SVC().fit(frame[list("abcd")], frame["y"])
    assert list(model.feature_names_in_) == list("abcd")
    assert_optimal(model, X, table["y"].to_numpy())


# ---- With the local scheduler ----


@pytest.mark.parametrize("kernel", BUILT_IN)
@cases("form", {"float32": lambda X: X.astype(np.float32), "CSR": sp.csr_array})
def test_every_kernel_and_its_gamma(kernel, form):
    X, y = blobs(N, 40)
    X = form(np.maximum(X - (np.arange(40) > 0), 0))
    model = SVC(kernel=kernel, gamma="scale", coef0=-1.0 * (kernel == "sigmoid"), C=0.1)
    assert_as_in_memory(model, X, y, uneven_weights(N))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_gamma_is_1_if_all_entries_are_equal(kernel):
    assert OneClassSVM(kernel=kernel).fit(blocks(np.full((900, 3), 3.3)))._gamma == 1


@cases("model", {"SVR": SVR(epsilon=0), "NuSVR": NuSVR()})
def test_a_model_that_interpolates_is_solved_as_in_memory(model):
    random = np.random.default_rng(0)
    X = random.standard_normal((1000, 5))
    y = 1e-6 * (X[:, 0] + 0.1 * random.standard_normal(1000))
    model, local = clone(model).fit(blocks(X), y), clone(model).fit(X, y)
    assert_optimal(model, X, y)
    assert_allclose(model.predict(X), local.predict(X), atol=3 * model.tol * np.ptp(y))
    assert model.n_iter_ < 5 * local.n_iter_


def test_dense_and_csr_blocks_may_be_mixed():
    X, y = sparse_blobs(N)
    parts = X[:1000].toarray(), X[1000:]
    lazy = da.concatenate([da.from_delayed(dask.delayed(p), p.shape, float) for p in parts])
    assert_as_in_memory(SVC(), X, y, lazy=lazy)


@each(MODELS)
def test_a_fine_tol_is_proven(Model):
    X, y = problem(Model, 1200)
    assert_optimal(Model(tol=1e-9).fit(blocks(X), y), X, y)


def test_rows_far_from_the_origin_and_codes_for_missing():
    X, y = blobs(N)
    X[::300, 1] = 1e9
    assert_as_in_memory(SVC(gamma=0.2), X + 1e5, y)


@each([SVC, SVR])
def test_a_linear_kernel_with_codes_for_missing(Model):
    """Its kernel values are all rounding in float64, so the oracle cannot judge it."""
    X, y = problem(Model, N)
    X[::200, 2] = 1e8
    model, local = (Model(kernel="linear").fit(rows, y) for rows in (blocks(X), X))
    assert model.kkt_gap_ < model.tol
    assert_allclose(model.predict(X), local.predict(X), atol=0.02)


def test_the_client_gets_only_working_sets(passes):
    X, y = blobs(40_000, sep=5)
    model = SVC().fit(blocks(X), y)
    assert max(offered for _, offered in passes) < len(X) / 4
    assert sum(sent for sent, _ in passes) < 6 * len(model.support_)
    assert len(passes) < 10


def test_rows_are_sent_in_batches_that_fit_the_cache(passes, monkeypatch):
    monkeypatch.setattr(_tuning, "DASK_SMALLEST_BATCH", 1)
    X, y = problem(SVR, N)
    model = SVR(cache_size=0.02, epsilon=0.5).fit(blocks(X), y)
    assert_optimal(model, X, y)
    assert max(sent for sent, _ in passes) * X[0].nbytes <= 0.01 * 2**20
    assert len(model.support_) * X[0].nbytes > 0.01 * 2**20


def test_pairs_share_rounds(passes):
    X, y = blobs(N, k=8)
    model = SVC(class_weight="balanced", decision_function_shape="ovo")
    assert_as_in_memory(model, X, y, uneven_weights(N) * (y != 2))
    assert len(passes) < 10


@each([SVC, NuSVC])
@pytest.mark.filterwarnings("ignore:The `probability` parameter")
def test_probabilities_are_those_of_a_fit_in_memory(Model):
    X, y = blobs(N, k=3)
    model = Model(probability=True, random_state=0)
    local = assert_as_in_memory(model, X, y, uneven_weights(N))
    assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=5e-3)


@each(MODELS)
def test_a_warm_start_saves_rounds_and_changes_no_optimum(Model, passes):
    X, y = problem(Model, N, k=3)
    model = Model(warm_start=True).fit(blocks(X), y)
    n_cold = len(passes)
    model.fit(blocks(X), y)
    assert len(passes) - n_cold <= 2 < n_cold
    model.set_params(**{"nu": 0.6} if "nu" in model.get_params() else {"C": 0.3})
    assert_as_in_memory(model, X[::-1], y[::-1])


@each([SVR, NuSVR])
@pytest.mark.parametrize("fill", [-9999e3, 1e30])
def test_fill_values_in_y(Model, fill):
    X, y = problem(Model, N)
    y[::100] = fill
    assert_as_in_memory(Model(), X, y)


def test_far_targets_that_the_model_can_reach():
    X, y = problem(SVR, 900)
    X[:3], y[:3] = 30 + X[:3], 1e5
    assert_as_in_memory(SVR(gamma=0.2), X, y, np.where(y == 1e5, 1e6, 1.0))


def test_a_hard_margin_is_found_or_refused():
    X, y = blobs(N)
    model = SVC(C=np.inf, kernel="linear")
    assert_as_in_memory(model, X, X[:, 0] > X[:, 1])
    with pytest.raises(ValueError, match="Classes 0 and 1 are not separable"):
        model.fit(blocks(X), y)
    with pytest.raises(ValueError, match="C=inf has no solution"):
        SVR(C=np.inf, kernel="linear").fit(blocks(X), y)


def test_a_nu_without_a_margin_is_raised():
    X, y = blobs(N, sep=1)
    with pytest.warns(ConvergenceWarning, match="overlap too much") as caught:
        models = [NuSVC(nu=0.1, kernel="linear").fit(rows, y) for rows in (blocks(X), X)]
    assert len(caught) == 2
    assert models[0].nu_ == pytest.approx(models[1].nu_, rel=0.05)
    assert kkt_gap(models[0].set_params(nu=models[0].nu_), X, y) <= models[0].kkt_gap_ < 1e-3


@each(MODELS)
def test_max_iter_counts_the_steps_of_all_rounds(Model):
    X, y = problem(Model, N)
    with pytest.warns(ConvergenceWarning, match="max_iter=150"):
        model = Model(max_iter=150).fit(blocks(X), y)
    assert (model.n_iter_, model.fit_status_) == (150, 1)
    assert model.tol < kkt_gap(model, X, y) <= model.kkt_gap_


@pytest.mark.parametrize(
    "model, code, message",
    [
        (SVC(tol=1e-17), 0, "finer than float64"),
        (SVC(C=1e25, kernel="linear"), 0, "C is too large"),
        (SVC(kernel="poly", gamma=0.1), 1e9, "column 2 reach 1e"),
        (OneClassSVM(kernel="linear"), 0, "surround the origin"),
    ],
)
def test_warnings_name_their_cause(model, code, message):
    X, y = blobs(1200)
    X[777, 2] = code
    with pytest.warns(ConvergenceWarning, match=message):
        assert model.fit(blocks(X), y).fit_status_ == 1


@pytest.mark.parametrize(
    "model, message",
    [
        (SVC(kernel="precomputed"), "only with a built-in kernel"),
        (SVR(kernel=dot_kernel), "only with a built-in kernel"),
        (OneClassSVM(kernel="chi2"), "Negative values"),
        (NuSVC(nu=0.9, class_weight={0: 9}), "infeasible"),
        (SVC(class_weight={0: 0}), "same class"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, message):
    X, y = blobs(300)
    with pytest.raises(ValueError, match=message):
        model.fit(blocks(X), y)


def test_progress_is_shown(capsys):
    X, y = blobs(N)
    SVC(verbose=True).fit(blocks(X), y)
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


@each(MODELS)
def test_a_callback_gets_each_round_s_model_and_may_stop_the_fit(Model):
    class Stopper(pytest.importorskip("sklearn.callback").FitCallback):
        def setup(self, estimator, context): ...

        def teardown(self, estimator, context): ...

        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            seen.append(outputs(fitted_estimator, X))
            return len(seen) == 2

    (X, y), seen = problem(Model, N, k=3), []
    model = Model().set_callbacks(Stopper()).fit(blocks(X), y)
    assert model.fit_status_ == 1
    assert_array_equal(seen[1], outputs(model, X))
    assert model.tol < kkt_gap(model, X, y) <= model.kkt_gap_

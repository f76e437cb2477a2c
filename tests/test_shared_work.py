"""A search shares work only where it is the same work, and then it does share it."""

import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, cases, dot_kernel, problem, uneven_weights
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from test_search import CS, assert_as_grid_search, mean_size

from fastsmo import (
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    MultiOutputRegressor,
    NuSVC,
    NuSVR,
    OneVsRestClassifier,
    PathSearchCV,
)
from fastsmo._kernels.functions import BUILT_IN
from fastsmo._kernels.matrix import KernelMatrix

pytestmark = pytest.mark.filterwarnings("ignore:The best")
HINGE = make_scorer(hinge_loss, response_method="decision_function")
WIDE = blobs(150, 300, 3)


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, offset=None):
        self.fitted_ = True
        return self

    def transform(self, X, offset=None):
        return X if offset is None else X - offset[:, None]

    def fit_transform(self, X, y=None, offset=None):
        return self.fit(X).transform(X, offset)


class RootFit(SVC):
    def fit(self, X, y):
        return super().fit(np.cbrt(X), y)


class RootPredict(SVC):
    def decision_function(self, X):
        return super().decision_function(np.cbrt(X))


@pytest.mark.parametrize("Model", [RootFit, RootPredict])
def test_a_subclass_runs_its_own_methods(Model):
    assert_as_grid_search(Model(), {"C": CS}, *WIDE, scoring=HINGE)
    assert_as_grid_search(make_pipeline(Normalizer(), Model()), {}, *WIDE, scoring=HINGE)


def test_a_class_without_weight_has_no_say_in_gamma():
    X, y = WIDE
    X = X * np.where(y == 0, 9, 1)[:, None]
    assert_as_grid_search(SVC(class_weight={0: 0}), {"C": CS}, X, y, scoring=HINGE)


def test_small_values_of_c():
    assert_as_grid_search(SVC(), {"C": [1e-6, 1e-4, 1e-2]}, *blobs(600, 12, 3), scoring=HINGE)


def test_the_kernel_may_be_named_in_the_grid():
    X, y = WIDE
    grid = {"kernel": ["precomputed", "linear", dot_kernel], "C": [1e-4, 1e-3]}
    assert_as_grid_search(SVC(), grid, X @ X.T / 300, y, scoring=HINGE)


def test_equal_values_need_not_be_the_same_objects():
    grid = [{"kernel": ["".join(["lin", "ear"])], "C": [C]} for C in (1e-3, 1e-2, 0.1)]
    grid += [{"class_weight": [{0: weight}]} for weight in (2, 2, 5)]
    assert_as_grid_search(SVC(), grid, *WIDE, scoring=HINGE)


def test_metadata_reaches_a_transformer_when_scoring():
    (X, y), offset = WIDE, np.random.default_rng(0).uniform(0, 9, 150)
    with config_context(enable_metadata_routing=True):
        shift = Shift().set_fit_request(offset=True).set_transform_request(offset=True)
        model = make_pipeline(shift, SVC().set_score_request(sample_weight=True))
        fit = {"offset": offset}
        assert_as_grid_search(model, {"svc__C": CS}, X + offset[:, None], y, fit=fit)


def test_a_transformer_that_works_in_place():
    model = make_pipeline(StandardScaler(copy=False), SVC())
    assert_as_grid_search(model, {"svc__C": CS}, *WIDE, scoring=mean_size, refit=False)


@cases(
    "cv",
    {
        "shuffled": ShuffleSplit(3, random_state=0),
        "small": ShuffleSplit(3, train_size=30, random_state=0),
        "repeated rows": [(np.arange(200) % 90, np.arange(90, 150))] * 2,
        "masks and lists": [(np.arange(150) >= 30, list(range(-150, -120)))],
    },
)
@pytest.mark.parametrize("max_iter", [-1, 20])
@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_any_splits(cv, max_iter):
    model = SVC(max_iter=max_iter)
    assert_as_grid_search(model, {"C": CS}, *WIDE, scoring=HINGE, cv=cv)


@pytest.mark.filterwarnings("ignore:(?s).*(fits failed|Scoring failed|non-finite)")
def test_a_bad_row_spoils_only_the_folds_that_have_it():
    X, y = WIDE[0].copy(), WIDE[1]
    X[0, 0] = np.nan
    cv = [(np.arange(0, 120), np.arange(120, 150)), (np.arange(30, 150), np.arange(1, 30))]
    ours, _ = assert_as_grid_search(SVC(), {"C": CS}, X, y, cv=cv, refit=False)
    assert np.isfinite(ours.cv_results_["split1_test_score"]).all()


@pytest.mark.parametrize("kernel", BUILT_IN)
def test_every_kernel_with_its_default_grid(kernel):
    X, y = blobs(90, 60, sep=5)
    X = np.exp(X / 4) / 60
    search = PathSearchCV(SVC(kernel=kernel), cv=3).fit(X, y)
    assert ("gamma" in search.best_params_) == (kernel in ("rbf", "laplacian", "chi2"))
    assert_as_grid_search(SVC(kernel=kernel), {"C": [0.1, 1]}, X, y, scoring=HINGE)


@cases(
    "model",
    {
        "SVR": SVR(),
        "NuSVR": NuSVR(),
        "in a pipeline": make_pipeline(StandardScaler(), SVR()),
        "scaled": TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
    },
)
def test_the_default_grid_follows_the_scale_of_y(model):
    X, y = problem(SVR, 90, 2, 3)
    scores = [PathSearchCV(model, cv=3).fit(X, y * unit).best_score_ for unit in (1, 1e6, 1e-6)]
    assert_allclose(scores, scores[0], atol=0.01)
    assert scores[0] > 0.5


def three_targets(X):
    return np.tanh(X[:, :3])


@cases(
    "case",
    {
        "alone": (SVC(gamma=0.003), "C", WIDE[1]),
        "calibrated": (CalibratedClassifierCV(SVC(gamma=0.003), n_jobs=2), "estimator__C", WIDE[1]),
        "one against the rest": (OneVsRestClassifier(SVC(gamma=0.003)), "estimator__C", WIDE[1]),
        "outputs": (MultiOutputRegressor(SVR(gamma=0.003)), "estimator__C", three_targets(WIDE[0])),
        "transformed": (TransformedTargetRegressor(SVR(gamma=0.003)), "regressor__C", WIDE[1]),
    },
)
def test_one_matrix_serves_the_whole_search(case, monkeypatch):
    model, name, y = case
    calls, stored = [], KernelMatrix.stored
    monkeypatch.setattr(KernelMatrix, "stored", lambda *args: calls.append(0) or stored(*args))
    search = PathSearchCV(model, {name: CS}).fit(WIDE[0], y)
    assert len(calls) == 1
    assert search.predict(WIDE[0] + 1).shape == y.shape


@pytest.mark.filterwarnings("ignore:Label .* is present", "ignore:Recall is ill")
@pytest.mark.parametrize("model", [SVC(), LinearSVC(tol=1e-8), CalibratedClassifierCV(SVC(), cv=2)])
def test_a_search_over_labels_that_repeat_or_never_change(model):
    X, y = WIDE
    Y = np.column_stack([y == 1, y == 9, y == 1, y > 0]).astype(int)
    name = "estimator__" * (1 + hasattr(model, "estimator")) + "C"
    scoring = {"a": "average_precision", "b": "recall_micro"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No positive class")
        assert_as_grid_search(
            OneVsRestClassifier(model), {name: CS}, X, Y, scoring=scoring, refit="a"
        )


def test_stored_values_predict_only_while_their_rounding_is_under_tol():
    X, y = blobs(1200, 60, 3, sep=0.3)
    model = OneVsRestClassifier(SVC(gamma=1e-3, class_weight={1: 30, 0: 30}))
    assert_as_grid_search(model, {"estimator__C": [0.01, 10]}, X, y, scoring=HINGE, cv=2)


def test_dask_arrays_go_to_fit():
    da = pytest.importorskip("dask.array")
    X, y = blobs()
    search = PathSearchCV(LinearSVC(), {"C": [1]}, cv=2, error_score="raise")
    expected = search.fit(X, y).best_score_
    assert search.fit(da.from_array(X, chunks=(40, -1)), y).best_score_ == pytest.approx(expected)


def test_the_warnings_filters_are_left_alone():
    before = list(warnings.filters)
    search = PathSearchCV(CalibratedClassifierCV(SVC(), cv=2), {"estimator__C": [1, 2]}, n_jobs=4)
    search.fit(*blobs(1000))
    assert warnings.filters == before


def test_folds_with_their_own_gamma_share_the_dot_products(monkeypatch):
    fresh, stored = [], KernelMatrix.stored

    def spy(K, rows, dtype, team, products=None):
        fresh.append(products is None)
        return stored(K, rows, dtype, team, products)

    monkeypatch.setattr(KernelMatrix, "stored", spy)
    PathSearchCV(SVC(), {"C": CS}).fit(*WIDE)
    assert fresh == [True] + [False] * 6


@pytest.mark.parametrize("wrap", [False, True])
def test_each_c_resumes_from_the_last(wrap, monkeypatch):
    starts, solve = [], SVC._solve
    monkeypatch.setattr(SVC, "_solve", lambda *args: starts.append(args[2]) or solve(*args))
    model = CalibratedClassifierCV(SVC(), ensemble=False) if wrap else SVC()
    PathSearchCV(model, {"estimator__" * wrap + "C": CS}, refit=False).fit(*blobs())
    assert len(starts) == 4 * sum(start is None for start in starts)


def test_a_search_has_work_for_64_threads():
    everyone = threading.Barrier(64, timeout=100)

    def score(model, X, y):
        everyone.wait()
        return 0.0

    grid = {"gamma": np.logspace(-2, 0, 8)}
    search = PathSearchCV(SVC(), grid, scoring=score, cv=8, n_jobs=64, error_score="raise")
    assert search.fit(*blobs(1000)).n_splits_ == 8


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing", "sequential"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_every_backend_gives_the_scores_and_leaves_blas_alone(backend):
    search = PathSearchCV(CalibratedClassifierCV(SVC(), cv=2), {"estimator__C": CS}, n_jobs=2)
    before = threadpoolctl.threadpool_info()
    expected = search.fit(*WIDE).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend):
        assert_array_equal(search.fit(*WIDE).cv_results_["mean_test_score"], expected)
    assert threadpoolctl.threadpool_info() == before


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.filterwarnings("ignore:.*does not support sample_weight")
def test_random_searches_equal_grid_search(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    kernel = {"kernel": pick("rbf", "linear", "poly", "laplacian", "cosine"), "tol": 1e-7}
    Model = pick(SVC, SVC, NuSVC, SVR, NuSVR, LinearSVC, LinearSVR)
    model = Model(tol=1e-9) if Model in (LinearSVC, LinearSVR) else Model(**kernel)
    X, y = problem(Model, pick(60, 90), pick(3, 60, 280), pick(2, 3), seed=seed)
    X = X / np.sqrt(X.shape[1]) + pick(0, 0, 1)
    grid = {"nu": [0.3, 0.2]} if Model is NuSVC else {"C": list(random.permutation(CS[1:]))}
    if hasattr(model, "gamma"):
        grid["gamma"] = pick(["scale"], [0.5, "auto"], [1.0, "scale"])
    if Model in (SVC, LinearSVC):
        grid["class_weight"] = pick([None], ["balanced", {0: 3}])

    if is_classifier(model):
        wrap = pick(None, None, OneVsRestClassifier, lambda m: CalibratedClassifierCV(m, cv=2))
        own = "neg_log_loss" if wrap not in (None, OneVsRestClassifier) else HINGE
        scoring = pick(None, own, own, mean_size, {"a": own, "b": "f1_macro"})
    else:
        wrap = pick(None, None, MultiOutputRegressor, TransformedTargetRegressor)
        y = np.column_stack([y, X[:, 1]]) if wrap is MultiOutputRegressor else y
        scoring = pick(None, mean_size, {"a": "r2", "b": "neg_mean_absolute_error"})
    prefix = {None: "", TransformedTargetRegressor: "regressor__"}.get(wrap, "estimator__")
    model, owner = wrap(model) if wrap else model, ""
    if step := pick(None, None, MaxAbsScaler(), Normalizer()):
        model, owner = Pipeline([("step", step), ("m", model)]), "m__"
    fit = {}
    if wrap is not OneVsRestClassifier and pick(False, True):
        fit = {owner + "sample_weight": uneven_weights(len(y)) + pick(0, 0.5)}
    assert_as_grid_search(
        model,
        {owner + prefix + name: values for name, values in grid.items()},
        pick(np.asarray, np.float32, sp.csr_array, pd.DataFrame)(X),
        y,
        atol=2e-3,
        fit=fit,
        scoring=scoring,
        cv=pick(
            3,
            KFold(2, shuffle=True, random_state=0),
            ShuffleSplit(2, test_size=0.3, random_state=0),
        ),
        refit="a" if isinstance(scoring, dict) else True,
        return_train_score=pick(False, True),
        error_score="raise",
    )

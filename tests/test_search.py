import pickle
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, cases, problem, sparse_blobs, uneven_weights
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer, hinge_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fastsmo import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, PathSearchCV

pytestmark = pytest.mark.filterwarnings("ignore:The best")
CS = [10.0, 0.01, 1.0, 0.1]


def mean_size(model, X, y=None):
    """A score that moves with every decision value, and works for every model."""
    return np.abs(getattr(model, "decision_function", model.predict)(X)).mean()


def assert_as_grid_search(estimator, grid, X, y, atol=5e-3, fit=None, **options):
    ours, theirs = (
        Search(estimator, grid, **{"cv": 3, **options}).fit(X, y, **fit or {})
        for Search in (PathSearchCV, GridSearchCV)
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("split", "mean_t")):
            assert_allclose(ours.cv_results_[key], expected, atol=atol, rtol=atol, err_msg=key)
        elif key.startswith("param_"):
            assert ours.cv_results_[key].tolist() == expected.tolist()
    assert {name for name in vars(theirs) if name[0] != "_"} == set(vars(ours))
    return ours, theirs


@cases(
    "case",
    {
        "SVC": (SVC(), {"C": CS, "gamma": [0.1, "scale"]}),
        "NuSVC": (NuSVC(), {"nu": [0.5, 0.9, 0.7]}),
        "SVR": (SVR(), {"C": CS, "epsilon": [0.0, 0.2]}),
        "NuSVR": (NuSVR(), {"C": CS, "nu": [0.3, 0.6]}),
        "OneClassSVM": (OneClassSVM(), {"nu": [0.1, 0.5, 0.3]}),
        "LinearSVC": (LinearSVC(tol=1e-7), {"C": CS, "loss": ["hinge", "squared_hinge"]}),
        "L1": (LinearSVC(penalty="l1", tol=1e-7), {"C": CS}),
        "LinearSVR": (LinearSVR(tol=1e-7), {"C": CS}),
        "SGDSVC": (SGDSVC(), {"alpha": [1e-2, 1e-1]}),
    },
)
@pytest.mark.parametrize("n, k", [(150, 3), (1800, 2)])
def test_scores_equal_grid_search(case, n, k):
    model, grid = case
    pipeline = Pipeline([("scale", StandardScaler()), ("m", model)])
    grid = {f"m__{name}": values for name, values in grid.items()}
    assert_as_grid_search(pipeline, grid, *problem(type(model), n, 4, k), scoring=mean_size)


@cases(
    "data",
    {
        "many free variables": (*blobs(2400, 16), 1.0),
        "many features": (*blobs(300, 120, 3), "scale"),
        "long sparse rows": (*sparse_blobs(200, 900, per_row=120), "scale"),
    },
)
def test_shared_kernel_values_leave_the_scores_alone(data):
    X, y, gamma = data
    scorer = make_scorer(hinge_loss, response_method="decision_function")
    options = {"scoring": scorer, "return_train_score": True}
    assert_as_grid_search(SVC(gamma=gamma), {"C": CS}, X, y, **options)


def test_the_best_model_is_a_plain_fit_on_all_rows():
    X, y = blobs()
    ours, theirs = assert_as_grid_search(
        make_pipeline(StandardScaler(), SVC()), {"svc__C": CS}, X, y
    )
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert ours.best_estimator_[-1].get_params() == theirs.best_estimator_[-1].get_params()
    restored = pickle.loads(pickle.dumps(ours))
    assert_array_equal(restored.decision_function(X), theirs.decision_function(X))
    assert restored.score(X, y) == theirs.score(X, y)


def test_preprocessing_is_fitted_once_per_fold_on_its_training_rows():
    seen = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            seen.append(X.copy())
            self.fitted_ = True
            return self

        def transform(self, X):
            return X

    X, y = blobs()
    grid = {"svc__C": CS, "svc__gamma": [0.1, 1]}
    PathSearchCV(make_pipeline(Spy(), SVC()), grid, cv=KFold(3), refit=False).fit(X, y)
    for rows, (train, _) in zip(seen, KFold(3).split(X), strict=True):
        assert_array_equal(rows, X[train])


def test_grids_may_swap_steps_and_leave_parameters_out():
    pipeline = Pipeline([("scale", StandardScaler()), ("pca", PCA()), ("m", SVC())])
    grid = [
        {"scale": [MinMaxScaler(), "passthrough"], "m__C": [1, 10], "pca__n_components": [1, 3]},
        {"m__kernel": ["linear"]},
        {"m": [LinearSVC(tol=1e-7)], "m__C": [0.1, 1]},
    ]
    assert_as_grid_search(pipeline, grid, *blobs(), scoring=mean_size)


def test_nested_pipelines_and_sparse_rows():
    X, y = blobs()
    nested = Pipeline([("a", StandardScaler(with_mean=False)), ("b", make_pipeline(PCA(2), SVC()))])
    assert_as_grid_search(nested, {"b__svc__C": CS}, sp.coo_matrix(X), list(y))


def test_precomputed_kernels_are_cut_on_both_sides():
    X, y = blobs()
    assert_as_grid_search(SVC(kernel="precomputed"), {"C": CS}, X @ X.T, y)


def test_groups_and_weights():
    X, y = blobs()
    fit = {"groups": np.arange(120) // 7, "sample_weight": uneven_weights(120)}
    assert_as_grid_search(SVC(), {"C": CS}, X, y, fit=fit, cv=GroupKFold(3))
    fit = {"svc__sample_weight": uneven_weights(120)}
    assert_as_grid_search(make_pipeline(PCA(), SVC()), {"svc__C": CS}, X, y, fit=fit)


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            SVC().set_fit_request(sample_weight=True),
        )
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        fit = {"groups": np.arange(120) // 7, "sample_weight": uneven_weights(120)}
        options = {"fit": fit, "scoring": scorer, "cv": GroupKFold(3)}
        assert_as_grid_search(pipeline, {"svc__C": CS}, *blobs(), **options)


@pytest.mark.parametrize("refit", ["f1", False, lambda results: 2])
def test_several_metrics(refit):
    options = {"scoring": ["f1", "roc_auc"], "refit": refit, "return_train_score": True}
    ours, theirs = assert_as_grid_search(SVC(), {"C": CS}, *blobs(), **options)
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_results_do_not_depend_on_how_folds_are_spread(backend):
    X, y = blobs(1500, 40)
    search = PathSearchCV(SVC(), {"C": CS}, cv=3, scoring="roc_auc", n_jobs=1).fit(X, y)
    with parallel_config(backend=backend):
        spread = clone(search).set_params(n_jobs=2).fit(X, y)
    assert_array_equal(spread.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failed_fits_get_the_error_score():
    X, y = blobs()
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        search = PathSearchCV(SVC(), {"C": [-1, 1]}).fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    assert search.best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="'C' parameter"):
        PathSearchCV(SVC(), {"C": [-1, 1]}, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        PathSearchCV(SVC(), {"C": [-1]}).fit(X, y)


def test_the_default_grid_follows_the_scale_of_the_data():
    X, y = blobs()
    near, far = (PathSearchCV(SVC()).fit(Z, y) for Z in (X, X * 1000))
    assert far.best_params_["gamma"] == pytest.approx(near.best_params_["gamma"] / 1e6)
    assert far.best_score_ > 0.8
    linear = PathSearchCV(make_pipeline(StandardScaler(), LinearSVC())).fit(X, y)
    assert_allclose(linear.cv_results_["param_linearsvc__C"], np.logspace(-3, 3, 7))


def test_a_best_value_on_the_edge_is_reported():
    with pytest.warns(UserWarning, match="best C, 1, is the largest"):
        PathSearchCV(SVR(), {"C": [1e-4, 1e-2, 1]}).fit(*problem(SVR))


def test_progress(capsys):
    PathSearchCV(SVC(), {"C": CS}, verbose=1).fit(*blobs())
    assert "100% 20/20 fits" in capsys.readouterr().err


def test_other_estimators_get_plain_fits():
    other = make_pipeline(PCA(), sklearn.svm.SVC())
    assert_as_grid_search(other, {"svc__C": CS}, *blobs(), atol=0)
    assert_as_grid_search(PCA(), {"n_components": [1, 2]}, blobs()[0], None, atol=0)
    with pytest.raises(ValueError, match="Pipeline needs a param_grid"):
        PathSearchCV(other).fit(*blobs())


def test_one_failing_metric_leaves_the_others():
    with pytest.warns(UserWarning, match="Scoring failed|non-finite"):
        assert_as_grid_search(
            SVC(), {"C": CS}, *blobs(k=3), scoring=["accuracy", "roc_auc"], refit="accuracy"
        )


def test_a_shared_linear_kernel_is_centred_too():
    X, y = blobs(300, 120)
    assert_as_grid_search(SVC(kernel="linear"), {"C": CS}, X + 1e6, y, scoring="roc_auc")


def test_a_subclass_keeps_its_own_score():
    class Frugal(SVC):
        def score(self, X, y):
            return -self.C

    assert PathSearchCV(Frugal(), {"C": CS}).fit(*blobs()).best_score_ == -0.01


def test_an_error_stops_the_other_threads():
    scored = []

    def fail_once(model, X, y):
        scored.append(model.C)
        if len(scored) == 1:
            raise KeyboardInterrupt
        return 0.0

    before = threading.active_count()
    search = PathSearchCV(SVC(), {"C": np.linspace(1, 2, 2000)}, scoring=fail_once, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        search.set_params(error_score="raise").fit(*blobs(1500, 40))
    while threading.active_count() > before:
        time.sleep(0.01)
    assert len(scored) < 1000

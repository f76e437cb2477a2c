"""Every path through the linear solvers ends within `tol` of an independently proven optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose
from oracles import dense, linear_gap
from samples import blobs, cases, problem, sparse_blobs, uneven_weights
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine

from fastsmo import LinearSVC, LinearSVR, l1_min_c

SQUARED = "squared_epsilon_insensitive"
every_method = cases(
    "model",
    {
        "hinge": LinearSVC(loss="hinge"),
        "hinge by descent": LinearSVC(loss="hinge", dual=True),
        "squared hinge by descent": LinearSVC(dual=True),
        "squared hinge by Newton": LinearSVC(dual=False),
        "L1": LinearSVC(penalty="l1"),
        "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
        "absolute": LinearSVR(),
        "tube by descent": LinearSVR(epsilon=0.2, dual=True),
        "squared tube by descent": LinearSVR(loss=SQUARED, epsilon=0.2, dual=True),
        "squared tube by Newton": LinearSVR(loss=SQUARED, epsilon=0.2, dual=False),
    },
)
SHAPES = {
    "tall": {"n": 150, "d": 5},
    "wide": {"n": 50, "d": 130},
    "three classes": {"n": 90, "k": 3},
    "sparse": {"n": 90, "k": 3, "d": 60, "make": sparse_blobs},
    "too wide for a Hessian": {"n": 90, "k": 3, "d": 2600, "make": sparse_blobs},
}


def assert_certified(model, X, y, weights=None):
    gap = linear_gap(model, X, y, weights)
    assert gap <= model.dual_gap_ + 1e-8, "dual_gap_ claims more than is true"
    assert model.dual_gap_ <= model.tol


@every_method
@cases("shape", SHAPES)
def test_solver_path(model, shape):
    X, y = problem(model, **shape)
    assert_certified(clone(model).fit(X, y), X, y)


@every_method
@cases(
    "params",
    {
        "fine tol": {"tol": 1e-8},
        "no intercept": {"fit_intercept": False},
        "scaled intercept": {"intercept_scaling": 30},
        "small C": {"C": 1e-3},
        "large C": {"C": 1e3},
    },
)
def test_parameters_on_weighted_float32_rows(model, params):
    X, y = problem(model, 80)
    X, weights = (X + 1).astype(np.float32), uneven_weights(80)
    assert_certified(clone(model).set_params(**params).fit(X, y, weights), X, y, weights)


@every_method
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_many_rows(model, layout):
    X, y = problem(model, 90, k=3)
    model = clone(model).set_params(C=0.05).fit(layout(np.tile(X, (100, 1))), np.tile(y, 100))
    assert_certified(model, X, y, np.full(90, 100))


@every_method
def test_raw_data_need_no_tuning_whatever_the_seed(model):
    if is_regressor(model):
        X, y = load_diabetes(return_X_y=True, scaled=False)
        X, y = X[:200], y[:200]
    else:
        X, y = load_breast_cancer(return_X_y=True)
    for seed in range(2):
        assert linear_gap(clone(model).set_params(random_state=seed).fit(X, y), X, y) < 1e-3


@pytest.mark.parametrize(
    "params",
    [{"loss": "hinge"}, {"dual": True}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}],
    ids=str,
)
class TestSeveralClasses:
    @pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.2}], ids=str)
    def test_class_weights_on_raw_data(self, params, class_weight):
        X, y = load_wine(return_X_y=True)
        assert_certified(LinearSVC(class_weight=class_weight, **params).fit(X, y), X, y)

    def test_more_classes_than_share_one_pass(self, params):
        X, y = sparse_blobs(38, 30, k=19)
        assert_certified(LinearSVC(**params).fit(X, y), X, y)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_long_dense_rows_that_are_mostly_zeros(loss):
    X, y = sparse_blobs(400, 3000, per_row=40)
    X = X.toarray()
    assert_certified(LinearSVC(loss=loss).fit(X, y), X, y)


@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()], ids=repr)
def test_descent_that_stalls_on_wide_data_hands_over_to_conjugate_gradients(model):
    X, y = problem(model, 150, 2600, make=sparse_blobs)
    X = sp.hstack([blobs(150, 6, seed=1)[0] * 100 + 300, 0.1 * X], "csr")
    assert_certified(model.fit(X, y), X, y)


def test_l1_meets_the_subgradient_condition():
    X, y = blobs(200, 40)
    model = LinearSVC(penalty="l1", C=0.05, tol=1e-9, fit_intercept=False).fit(X, y)
    signs, w = 2 * y - 1, model.coef_[0]
    pull = 2 * model.C * (signs * np.maximum(0, 1 - signs * (X @ w))) @ X
    assert 0 < np.count_nonzero(w) < 40
    assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=1e-4)
    assert np.abs(pull[w == 0]).max() <= 1


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("params", [{"fit_intercept": False}, {"intercept_scaling": 9.0}], ids=str)
def test_l1_min_c_is_where_the_first_weight_appears(layout, k, params):
    X, y = blobs(121, k=k)
    X = layout(X)
    C = l1_min_c(X, y, **params)
    assert pytest.approx(sklearn.svm.l1_min_c(X, y, **params)) == C
    assert l1_min_c(X, y, loss="log", **params) == pytest.approx(4 * C)
    for factor, is_empty in [(0.999, True), (1.05, False)]:
        model = LinearSVC(penalty="l1", C=factor * C, **params).fit(X, y)
        assert (not dense(model.coef_).any() and not np.any(model.intercept_)) == is_empty


def test_the_oracle_measures_the_distance_to_a_known_optimum():
    X, y = np.array([[-1.0], [1.0]]), [0, 1]
    model = LinearSVC(loss="hinge", fit_intercept=False).fit(X, y)
    model.coef_ = np.array([[2.0]])  # the objective is 2, against 1/2 at w = 1
    assert linear_gap(model, X, y) == pytest.approx(0.75)

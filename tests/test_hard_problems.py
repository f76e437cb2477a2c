"""Problems on which pair steps alone crawl for minutes, or stop far from the optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_gap, linear_gap, outputs
from samples import blobs, cases, each, problem, sparse_blobs, uneven_weights
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.exceptions import ConvergenceWarning

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

SUPERVISED = [SVC, NuSVC, SVR, NuSVR]
sizes = pytest.mark.parametrize("n", [120, 2000])


def assert_optimal(model, X, y):
    assert model.fit(X, y).fit_status_ == 0
    assert kkt_gap(model, X, y) < model.tol


@sizes
@each(SUPERVISED)
def test_columns_of_very_different_scale(Model, n):
    X, y = problem(Model, n)
    assert_optimal(Model(kernel="linear"), X * [1, 10, 1e3, 1e4], y)


@sizes
@each([SVC, SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_huge_C(Model, n, kernel):
    assert_optimal(Model(kernel=kernel, C=1e7), *problem(Model, n, 2))


@pytest.mark.parametrize(
    "model", [SVC(C=1e7), SVR(C=1e5, epsilon=0.5), NuSVR(C=1e5, nu=0.2), NuSVC(nu=0.15)], ids=repr
)
def test_a_kernel_of_high_rank_is_rescued_by_the_proximal_method(model):
    X, y = problem(model, 2000)
    weights = uneven_weights(len(y))
    assert kkt_gap(model.fit(X, y, weights), X, y, weights) < model.tol
    assert "proximal point" in model._methods


@pytest.mark.parametrize("power", [1, 2])
def test_a_kernel_that_is_definite_only_where_the_coefficients_sum_to_zero(power):
    X, y = blobs(1500)
    assert_optimal(SVC(kernel="precomputed", C=1e4), -(cdist(X, X) ** power), y)


@sizes
@each([SVC, SVR, NuSVR])
def test_quartic_kernel(Model, n):
    random = np.random.default_rng(1)
    X = random.uniform(0, 9, (n, 1))
    y = np.sin(X[:, 0]) + 0.5 * random.standard_normal(n)
    model = Model(kernel="poly", degree=4, gamma=1.0, coef0=1, C=50, tol=5e-3)
    assert_optimal(model, X, y > 0 if Model is SVC else y)


@sizes
@each(SUPERVISED)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_shift_changes_nothing(Model, n, kernel):
    X, y = problem(Model, n)
    plain, shifted = (Model(kernel=kernel, tol=1e-5).fit(Z, y) for Z in (X, X + 1e7))
    assert_allclose(outputs(shifted, X + 1e7), outputs(plain, X), atol=1e-3)


@sizes
@pytest.mark.parametrize("factor", [1e-140, 1e140])
def test_rbf_ignores_the_unit(n, factor):
    X, y = blobs(n)
    expected = SVC().fit(X, y).decision_function(X)
    assert_allclose(SVC().fit(X * factor, y).decision_function(X * factor), expected, atol=5e-3)


def test_clusters_far_apart_keep_their_own_distances():
    X, y = blobs()
    far = np.vstack([X, X + 1e9])
    scores = SVC(gamma=0.3, tol=1e-6).fit(far, np.tile(y, 2)).decision_function(far)
    alone = SVC(gamma=0.3, tol=1e-6).fit(X, y).decision_function(X)
    assert_allclose(scores, np.tile(alone, 2), atol=1e-4)


def test_tiny_targets_are_fitted_as_well_as_ordinary_ones():
    X, y = problem(SVR)
    tiny = SVR(C=1e-8, epsilon=1e-9).fit(X, y * 1e-8)
    assert_allclose(tiny.predict(X) * 1e8, SVR().fit(X, y).predict(X), atol=2e-2)


@sizes
@each([*SUPERVISED, OneClassSVM])
@cases("kernel", {"duplicates": {"kernel": "rbf"}, "indefinite": {"kernel": "sigmoid", "gamma": 1}})
def test_singular_and_indefinite_kernels(Model, n, kernel):
    X, y = problem(Model, n)
    assert_optimal(Model(**kernel), np.round(X), y)


@each([*SUPERVISED, OneClassSVM])
def test_an_unreachable_tol_ends_at_the_optimum(Model):
    X, y = problem(Model, 300)
    with pytest.warns(ConvergenceWarning, match="finer than float64"):
        model = Model(tol=1e-20).fit(X, y)
    assert kkt_gap(model, X, y) < 1e-9


@sizes
def test_the_hard_margin_is_half_the_distance_between_the_classes(n):
    X, y = blobs(n, 1, sep=12)
    model = SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, y)
    assert 2 / model.coef_[0, 0] == pytest.approx(X[y == 1].min() - X[y == 0].max())


@sizes
@each([SVC, SVR])
def test_an_impossible_hard_margin_is_an_error(Model, n):
    with pytest.raises(ValueError, match="not separable"):
        Model(kernel="linear", C=np.inf).fit(*problem(Model, n))


def test_one_point_in_both_classes_is_not_separable_by_any_kernel():
    with pytest.raises(ValueError, match="not separable"):
        SVC(C=np.inf).fit([[0.0], [1.0], [1.0], [2.0]], [0, 0, 1, 1])


def test_a_C_beyond_float64_gives_the_limiting_model():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="C is too large"):
        model = SVC(kernel="linear", C=1e300).fit(X, y)
    assert_allclose(model.coef_, SVC(kernel="linear", C=1e6).fit(X, y).coef_, atol=2e-2)


def test_a_tiny_nu_on_separable_classes_is_the_hard_margin():
    X, y = blobs(sep=10)
    hard = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert_allclose(NuSVC(kernel="linear", nu=1e-8).fit(X, y).coef_, hard.coef_, atol=2e-3)


@sizes
def test_a_nu_too_small_for_the_overlap_is_raised(n):
    X, y = blobs(n)
    with pytest.warns(ConvergenceWarning, match="too small to leave any margin"):
        model = NuSVC(kernel="linear", nu=1e-3).fit(X, y)
    assert model.fit_status_ == 1
    direct = NuSVC(kernel="linear", nu=model.nu_).fit(X, y)
    assert direct.nu_ == model.nu_
    assert_allclose(model.decision_function(X), direct.decision_function(X), atol=2e-2)
    with pytest.warns(ConvergenceWarning, match="too small to leave any margin"):
        NuSVC(kernel="linear", nu=model.nu_ / 1.05).fit(X, y)


def test_classes_with_one_mean_have_no_margin_at_any_nu():
    with pytest.raises(ValueError, match="largest feasible nu"):
        NuSVC(kernel="linear").fit([[-1.0], [1.0], [-2.0], [2.0]], [0, 0, 1, 1])


def test_one_class_rows_around_the_origin_are_reported():
    with pytest.warns(ConvergenceWarning, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(blobs()[0])


@pytest.mark.parametrize("C", [1, 1000])
def test_raw_datasets(C):
    assert_optimal(SVC(kernel="linear", C=C), *load_breast_cancer(return_X_y=True))
    assert_optimal(SVR(kernel="linear", C=C), *load_diabetes(return_X_y=True, scaled=False))


@each([LinearSVC, LinearSVR])
@pytest.mark.parametrize("C", [1e-6, 1, 1e6])
def test_linear_models_on_badly_scaled_columns(Model, C):
    X, y = problem(Model, 2000)
    model = Model(C=C).fit(X * [1e-3, 1, 1e2, 1e4] + 100, y)
    assert model.dual_gap_ < 1e-3


@pytest.mark.parametrize("params", [{}, {"multi_class": "crammer_singer"}], ids=str)
def test_tiny_features_still_get_their_labels(params):
    X, y = blobs(150, k=3)
    X *= 1e-3
    exact = LinearSVC(tol=1e-11, **params).fit(X, y).predict(X)
    assert np.mean(LinearSVC(**params).fit(X, y).predict(X) == exact) > 0.97


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_nearly_separable_unscaled_sparse_rows(loss):
    X, y = sparse_blobs(600, 600, per_row=20)
    X = sp.csr_array(X.multiply(np.geomspace(1, 1000, 600)))
    assert linear_gap(LinearSVC(loss=loss).fit(X, y), X, y) < 1e-3


@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_matrix.toarray])
def test_the_l1_penalty_with_hundreds_of_weights_in_use(form):
    X, y = sparse_blobs(700, 3000, per_row=20)
    X = sp.csr_matrix(X[:, 1:])
    model = LinearSVC(penalty="l1", C=10, tol=1e-6).fit(form(X), y)
    signs = 2 * y - 1
    pulls = X.T @ (20 * signs * np.maximum(0, 1 - signs * model.decision_function(X)))
    used = model.coef_[0] != 0
    assert used.sum() > 300
    assert_allclose(pulls[used], np.sign(model.coef_[0, used]), atol=1e-3)
    assert np.abs(pulls).max() < 1 + 1e-3


@pytest.mark.parametrize(
    "params", [{}, {"kernel": "linear", "C": 1e3}, {"kernel": "poly"}], ids=str
)
def test_many_small_classes_beside_a_large_and_a_weightless_one(params):
    X, y = blobs(700, 6, 40, sep=0.2)
    y[400:] = 0
    weights = uneven_weights(700) * (y != 7)
    one, two = (SVC(n_jobs=n, **params).fit(X * [1, 1, 1, 1, 1, 30], y, weights) for n in (1, 2))
    assert kkt_gap(one, X * [1, 1, 1, 1, 1, 30], y, weights) < one.tol
    assert_array_equal(one.dual_coef_, two.dual_coef_)

"""A kernel fit proves its gap row by row, whatever its route and however awkward its data."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from fuzz import referee
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kernel_values, kkt_gap, outputs
from samples import KERNEL_MODELS, blobs, cases, each, problem
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from fastsmo import SVC, SVR, NuSVC, NuSVR
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import Rbf
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._solvers.dual.certificate import certify
from fastsmo._solvers.dual.iterate import Iterate

rng = np.random.default_rng


def assert_proven(model, X, y, weights=None):
    """By an independent referee, which uses long double where it must."""
    model.fit(X, y, weights)
    assert model.fit_status_ == 0
    assert 0 <= model.kkt_gap_ < model.tol
    assert referee.faults(model, X, y, weights, None) == []


def with_codes(model, code, n_columns=1, n=1200):
    X, y = problem(model, n, 5)
    for column in range(n_columns):
        X[rng(column).integers(n, size=20), 2 + column] = code
    return X, y


@cases(
    "route",
    {
        "small": (SVC(), {}),
        "smo float32": (SVC(), {"n": 1300}),
        "float64 check": (SVC(C=30), {"n": 1300}),
        "smo float64": (SVC(tol=1e-7), {"n": 1300}),
        "extended check": (SVC(C=100, tol=1e-9), {"n": 700}),
        "primal newton": (SVC(kernel="linear"), {"n": 2000}),
        "low-rank interior point": (SVC(C=1e7), {"n": 1300, "d": 1}),
        "dense interior point": (SVC(C=1e6), {"n": 700}),
        "proximal point": (SVC(C=1e7), {"n": 2000}),
    },
)
def test_each_route_is_taken_and_proven(route, request):
    model, shape = route
    assert_proven(model, *problem(model, **shape))
    assert request.node.callspec.id in model._methods


@each(KERNEL_MODELS)
@pytest.mark.parametrize("n", [120, 1300])
def test_the_gap_on_record_is_a_bound_even_when_the_fit_is_cut_short(Model, n):
    X, y = problem(Model, n, k=3)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = Model(max_iter=5).fit(X, y)
    if Model is not NuSVC:  # whose unfinished margin is not the one that the oracle derives
        assert model.tol < kkt_gap(model, X, y) <= model.kkt_gap_
    model.set_params(max_iter=-1, warm_start=True).fit(X, y)
    assert kkt_gap(model, X, y) <= model.kkt_gap_ < model.tol


def test_wrong_scores_within_their_bounds_cannot_pass():
    X, y = blobs(300)
    rows = np.argsort(y, kind="stable")
    matrix = KernelMatrix(Rbf(0.3, center=np.zeros(4)), Matrix(X), rows, 1 << 24, Team())
    with matrix.on(Team()) as K:
        point = Iterate(K, duals.c_svc(rows, 150, np.ones(300)))
        point.start_at(np.zeros(300), False)
        point.step_pairs(0.05, 10_000, True)
        truth = certify(point, 1.0).gap
        point.correct(np.arange(300), point.problem.target, np.full(300, 10.0))  # a gap of 0
        assert certify(point, 1e-3).gap > 1e-3
        assert certify(point, 1.0).gap == pytest.approx(truth)
        point.alpha[0] += 1e-3
        assert certify(point, 1.0).gap == np.inf


@pytest.mark.parametrize(("seed", "C"), [(9, 2e-5), (11, 3e-5), (1, 1e-7)])
def test_with_every_coefficient_at_its_bound_the_intercept_is_in_the_middle(seed, C):
    X, y = blobs(3000, sep=0.8, seed=seed)
    ours, theirs = (Model(kernel="linear", C=C).fit(X, y) for Model in (SVC, sklearn.svm.SVC))
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)


@each([SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n", [200, 1500])
@pytest.mark.parametrize("fill", [1e6, -1e20, 9.97e36])
def test_a_fill_value_in_y_is_just_an_outlier(Model, kernel, n, fill):
    X, y = problem(Model, n)
    mild, filled = y.copy(), y.copy()
    mild[[7, 90]], filled[[7, 90]] = np.sign(fill) * 100, fill
    assert_proven(model := Model(kernel=kernel), X, filled)
    assert_allclose(model.predict(X), clone(model).fit(X, mild).predict(X), atol=2e-2)


def test_a_far_target_that_the_model_can_reach_is_reached():
    X, y = problem(SVR, 60)
    y[7] = 1e6
    assert_proven(model := SVR(C=1e8, gamma=10.0), X, y)
    assert model.predict(X)[7] == pytest.approx(1e6, abs=0.11)


@each([SVC, SVR, NuSVR])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("code", [-99999, 99999999, 2e9])
def test_codes_for_missing_with_a_linear_kernel(Model, layout, code):
    X, y = with_codes(Model, code)
    assert_proven(model := Model(kernel="linear"), layout(X), y)
    assert "primal interior point" in model._methods
    milder = clone(model).fit(np.where(np.equal(X, code), np.sign(code) * 3e4, X), y)
    is_plain = np.not_equal(X[:, 2], code)
    assert_allclose(outputs(model, X[is_plain]), outputs(milder, X[is_plain]), atol=2e-2)


def test_weights_that_no_coefficients_can_carry_are_kept_and_reported():
    X, y = with_codes(NuSVC, 2e9)
    with pytest.warns(ConvergenceWarning, match="predictions are optimal.*column 2 reach 2e"):
        model = NuSVC(kernel="linear").fit(X, y)
    milder = np.where(X == 2e9, 3e4, X)
    want = NuSVC(kernel="linear").fit(milder, y).decision_function(milder)
    assert_allclose(model.decision_function(X), want, atol=2e-2)


@pytest.mark.parametrize("code", [9999999, 2e9])
@pytest.mark.parametrize(("n_columns", "n"), [(1, 100), (3, 100), (3, 1200)])
def test_nu_is_raised_past_codes_as_past_milder_values(code, n_columns, n):
    X, y = with_codes(NuSVC, code, n_columns, n)
    with pytest.warns(ConvergenceWarning):
        model = NuSVC(kernel="linear", nu=0.1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="fitted with nu="):
        milder = clone(model).fit(np.where(np.equal(X, code), 1e3, X), y)
    assert model.nu_ == pytest.approx(milder.nu_, rel=0.05)
    assert model.score(X, y) > 0.8


def test_restoring_a_sum_leaves_variables_on_their_bounds():
    for seed in range(200):
        dual = duals.nu_svc(np.arange(140), 70, np.ones(140), rng(seed).uniform(0.46, 0.48))
        alpha = dual.start.copy()
        alpha[15:19] = rng(seed).uniform(0.2, 0.4, 4)
        assert (dual.rebalance(alpha)[:15] == 1).all()
        assert alpha[:70].sum() == pytest.approx(dual.start[:70].sum(), rel=1e-14)


@each([SVC, SVR])
def test_a_polynomial_of_codes_names_the_column(Model):
    with pytest.warns(ConvergenceWarning, match="column 2 reach 1e"):
        model = Model(kernel="poly", gamma=0.2, coef0=1).fit(*with_codes(Model, 1e8))
    assert model.fit_status_ == 1


def test_heavy_tails():
    Z = rng(2).standard_normal((1100, 30))
    assert_proven(SVC(kernel="poly"), np.exp(2 * Z), Z[:, 0] + Z[:, 1] > 0)


def test_mostly_empty_rows():
    X = sp.random_array((2000, 30), density=0.01, rng=rng(0)).toarray()
    y = X @ rng(1).standard_normal(30) + 0.1 * rng(2).standard_normal(2000) > 0
    assert_proven(SVC(C=1000, gamma=30), X, y)


@pytest.mark.parametrize("seed", range(3))
def test_the_errors_of_repeated_rows_add_up_in_step(seed):
    X, y = rng(seed).standard_normal((1500, 10)), rng(seed).integers(2, size=1500)
    y[:120] = np.arange(120) % 2
    X[:120] = X[0] + y[:120, None] * np.full(10, 0.011)
    assert_proven(SVC(gamma=20), X, y)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("n", [120, 1300])
def test_a_warm_start_after_everything_changed(Model, n):
    X, y = problem(Model, n)
    model = Model(warm_start=True).fit(np.exp(3 * X[::-1]), y * (1 if Model is not SVR else 1e4))
    assert_proven(model.set_params(gamma=0.7), X, y, np.geomspace(0.1, 10, n))


def test_nu_is_raised_no_further_than_it_must_be():
    X, y = make_moons(300, noise=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="fitted with nu="):
        model = NuSVC(nu=0.001, gamma=0.3).fit(X, y)
    assert referee.faults(model, X, y, None, None) == []
    assert NuSVC(nu=model.nu_, gamma=0.3).fit(X, y).nu_ == model.nu_
    with pytest.warns(ConvergenceWarning, match="fitted with nu="):
        NuSVC(nu=model.nu_ / 1.05, gamma=0.3).fit(X, y)


@each(KERNEL_MODELS)
def test_an_unsymmetric_kernel_is_named(Model):
    X, y = problem(Model)
    K = kernel_values(X, X, "rbf", 0.3)
    skew = np.triu(rng(0).random(K.shape), 1)
    with pytest.warns(ConvergenceWarning, match="not symmetric"):
        model = Model(kernel="precomputed").fit(K + skew - skew.T, y)
    assert kkt_gap(model, K, y) < model.tol
    assert model.fit_status_ == 1


@pytest.mark.parametrize(("skew", "cause"), [(4e-6, "not symmetric"), (2e-16, "float64")])
def test_slight_asymmetry_is_blamed_unless_it_is_only_rounding(skew, cause):
    X, y = blobs()
    K = kernel_values(X, X, "rbf", 0.3) + skew * rng(0).uniform(-1, 1, (len(X), len(X)))
    assert SVC(kernel="precomputed").fit(K, y).fit_status_ == 0
    with pytest.warns(ConvergenceWarning, match=cause):
        model = SVC(kernel="precomputed", tol=1e-15).fit(K, y)
    assert kkt_gap(model, K, y) <= model.kkt_gap_


@each(KERNEL_MODELS)
def test_a_callable_kernel_of_the_wrong_shape_is_an_error_in_fit(Model):
    with pytest.raises(ValueError, match=r"returned shape \(1, 1\)"):
        Model(kernel=lambda A, B: np.ones((1, 1))).fit(*problem(Model))


@each([SVC, NuSVC])
@cases("shape", {"small pairs": (120, 5, 12), "large pairs": (2100, 5, 3)})
def test_watching_changes_nothing(Model, shape):
    X, y = blobs(*shape)
    assert_array_equal(Model(verbose=True).fit(X, y).dual_coef_, Model().fit(X, y).dual_coef_)

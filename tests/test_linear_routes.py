"""Each method of the linear solvers is really taken, and a fit is prepare, solve, publish."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import linear_gap, outputs
from samples import blobs, cases, problem, sparse_blobs, uneven_weights
from sklearn.base import clone

from fastsmo import LinearSVC, LinearSVR
from fastsmo._data.compress import scaled_rows
from fastsmo._data.layout import RowSpan, lay_out
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.lasso import solve_lasso

JOINT = LinearSVC(multi_class="crammer_singer")
every_model = cases(
    "model",
    {
        "squared hinge": LinearSVC(),
        "hinge": LinearSVC(loss="hinge", class_weight="balanced"),
        "L1": LinearSVC(penalty="l1"),
        "Crammer-Singer": JOINT,
        "regression": LinearSVR(epsilon=0.1),
    },
)


def text(n=120, k=3):
    X, y = sparse_blobs(n, 4000, k)
    return X / 4, y


def with_codes(n, d):
    X, y = blobs(n, d)
    X[::7, 1:3] = 2e9
    return X, y


@pytest.mark.parametrize(
    ("model", "data", "methods"),
    [
        (LinearSVC(), blobs(3000), ["newton"]),
        (LinearSVC(), text(), ["float32 descent"]),
        (LinearSVC(loss="hinge", tol=1e-7), text(), ["descent"]),
        (LinearSVC(), blobs(60, 2000), ["gram matrix"]),
        (JOINT, blobs(60, 2000, 3), ["gram matrix", "descent"]),
        (JOINT, (blobs(90, k=3)[0] * 100, blobs(90, k=3)[1]), ["descent", "newton"]),
        (LinearSVC(penalty="l1"), text(), ["proximal newton"]),
        (LinearSVC(), with_codes(30, 50), ["interior point"]),
    ],
)
def test_the_route(model, data, methods):
    assert list(clone(model).fit(*data)._methods[: len(methods)]) == methods


@every_model
def test_a_gram_matrix_leads_to_the_optimum_along_a_path(model):
    X, y = problem(model, 45, 2500, 3)
    X[5], model = X[4], clone(model).set_params(warm_start=True)
    for C in (1e-3, 1e-2):
        assert linear_gap(model.set_params(C=C).fit(np.float32(X), y), np.float32(X), y) < model.tol


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csr_array.toarray])
@pytest.mark.parametrize("tol", [1e-4, 1e-7])
def test_descent_does_not_depend_on_which_classes_share_a_sweep(loss, layout, tol):
    X, y = blobs(1500, 37, 21, sep=0.1)
    X = layout(sp.csr_array(X / 4))
    fits = (LinearSVC(loss=loss, dual=True, tol=tol, n_jobs=n).fit(X, y) for n in (1, 3, 64))
    one, *others = fits
    for other in others:
        assert_array_equal(other.coef_, one.coef_)


def test_slow_sweeps_are_extrapolated_and_the_bias_costs_none():
    X, y = blobs(130, 170, sep=0.5)
    assert LinearSVC(dual=True).fit(X, y).n_iter_ < 60  # plain descent takes several times more
    passes = [LinearSVC(intercept_scaling=size).fit(*text(600)).n_iter_ for size in (1, 100)]
    assert max(passes) < 30


@every_model
def test_empty_columns_and_the_layout_change_nothing(model):
    X, y = problem(model, 90, 200, 3, make=sparse_blobs)
    want = clone(model).fit(X, y)
    wide = np.zeros((90, 2000))
    wide[:, ::10] = X.toarray()
    dense, sparse = (clone(model).fit(form(wide), y) for form in (np.asarray, sp.csr_array))
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-9)
    assert_allclose(outputs(dense, wide), outputs(want, X), atol=0.05)
    assert not dense.coef_[..., 1::10].any()


def test_the_layout_follows_the_values():
    X = np.zeros((50, 400))
    X[:, ::40] = blobs(50, 10)[0]
    matrix, columns = lay_out(Matrix(X), Team())
    assert_array_equal(matrix.X, X[:, ::40])
    assert_array_equal(columns, np.arange(0, 400, 40))
    assert lay_out(Matrix(sparse_blobs()[0].toarray()), Team())[0].is_sparse


def test_the_span_keeps_inner_products():
    X, team = blobs(20, 9000)[0], Team()
    X[3] = X[2]
    span = RowSpan(Matrix(X))
    L = span.rows(team).X
    assert L.shape == (20, 19)
    assert_allclose(L @ L.T, X @ X.T, atol=1e-9)
    W = np.c_[X[:2], [5, 6]]
    assert_allclose(span.weights(span.coordinates(W, team), team), W, atol=1e-12)


def test_scaled_rows():
    X, factors, ids = sparse_blobs(20, 40)[0], np.arange(40.0) % 3, np.array([7, 2, 19])
    part = scaled_rows(Matrix(X), ids, factors)
    assert_allclose(part.dots(np.eye(40), Team()).T, X.toarray()[ids] * factors)


@pytest.mark.parametrize("rank", [8, 60])
def test_the_lasso_meets_its_conditions(rank):
    random = np.random.default_rng(0)
    F = random.standard_normal((40, rank)) + 3
    start, H = random.standard_normal(40) * (random.random(40) < 0.3), F @ F.T
    gradient, w = F @ random.standard_normal(rank) * 5, start.copy()
    solve_lasso(np.triu(H), 1e-12, gradient, w, 1e-7, Team())
    slopes = gradient + H @ (w - start)
    assert_allclose(slopes[w != 0], -np.sign(w[w != 0]), atol=1e-6)
    assert np.abs(slopes).max() < 1 + 1e-6


@every_model
def test_prepared_data_serve_any_C_and_any_estimator(model):
    X, y = problem(model, 90, k=3)
    frame, team, state = pd.DataFrame(X, columns=list("abcd")), Team(), None
    data = clone(model)._prepare(frame, y, None, team)
    for C in (0.1, 1, 30):
        solver, other = (clone(model).set_params(C=C) for _ in range(2))
        before = dict(vars(solver))
        state = solver._solve(data, state, team)
        assert vars(solver) == before
        other._publish(data, state, team)
        assert vars(other).keys() == vars(solver.fit(frame, y)).keys()
        assert linear_gap(other, X, y) < model.tol


@every_model
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_many_targets_give_the_models_of_separate_fits(model, make):
    X, team, weights = make(80)[0], Team(), uneven_weights(80)
    Y = np.random.default_rng(0).integers([2] * 18 + [3], size=(80, 19)).T
    model = clone(model)
    first = model._prepare(X, Y[0], weights, team)
    sets = [first, *(model._with_target(first, y) for y in Y[1:])]
    for y, data, state in list(zip(Y, sets, model._solve_many(sets, team), strict=True))[::6]:
        single = clone(model)
        single._publish(data, state, team)
        assert linear_gap(single, X, y, weights) < model.tol


@pytest.mark.parametrize("Model", [LinearSVC, LinearSVR])
def test_a_subclass_of_scikit_learns_that_never_calls_liblinear(Model, monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("LIBLINEAR was called")

    monkeypatch.setattr("sklearn.svm._classes._fit_liblinear", refuse)
    X, y = problem(Model)
    assert isinstance(model := Model().fit(X, y), getattr(sklearn.svm, Model.__name__))
    assert model.score(X, y) > 0.3


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_few_long_rows_need_no_hessian_of_their_columns(form):
    X, y = 100 + np.random.default_rng(0).standard_normal((7, 2000)), np.arange(7) % 2
    model = LinearSVC().fit(form(X), y)
    assert model._methods.index("gram matrix") < model._methods.index("newton")
    assert linear_gap(model, X, y) < model.tol

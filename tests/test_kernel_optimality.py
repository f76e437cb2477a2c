"""Every kernel model, on every path through the solver, meets `tol` in float64."""

import numpy as np
import pytest
import sklearn.svm
from oracles import kernel_values, kkt_gap
from samples import (
    KERNEL_MODELS,
    KERNELS,
    blobs,
    cases,
    dot_kernel,
    each,
    problem,
    sparse_blobs,
    uneven_weights,
)

from fastsmo import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def one_hot_blobs(n):
    """Standardised indicator columns, which centring turns back into zeros."""
    X, y = blobs(n, 3)
    indicators = np.eye(30)[np.random.default_rng(0).integers(30, size=n)]
    return np.hstack([X, (indicators - indicators.mean(0)) / indicators.std(0)]), y


def copied_blobs(n):
    """Few distinct rows, so that rounding errors add up instead of cancelling."""
    X, y = blobs(n // 20)
    return X.repeat(20, axis=0), y.repeat(20)


def far_apart_blobs(n):
    """No one centre is near all rows, which is float32's worst case."""
    X, y = blobs(n)
    X[n // 2 :, 1] += 300
    return X, y


# Over 1000 rows, kernel values are float32 and the result is checked in float64.
PATHS = {
    "float32": ({}, {"n": 1300}),
    "float64 for a fine tol": ({"tol": 1e-7}, {"n": 1100}),
    "coarse tol": ({"tol": 0.1}, {"n": 1100}),
    "poly": ({"kernel": "poly", "coef0": 1.0}, {"n": 1100}),
    "sigmoid": ({"kernel": "sigmoid", "gamma": 0.02}, {"n": 1100}),
    "nesting": ({}, {"n": 3000, "sep": 3}),
    "scouting": ({}, {"n": 4500, "sep": 3}),
    "no shrinking": ({"shrinking": False}, {"n": 1500}),
    "row cache": ({}, {"n": 1100, "d": 400}),
    "mirrored matrix": ({}, {"n": 2100, "d": 300, "sep": 0.3}),
    "row cache that evicts": ({"cache_size": 2}, {"n": 1100, "d": 400}),
    "tiny cache": ({"cache_size": 1e-3}, {"n": 1100}),
    "sparse": ({}, {"n": 1100, "make": sparse_blobs}),
    "sparse linear": ({"kernel": "linear"}, {"n": 1100, "make": sparse_blobs}),
    "very wide sparse": ({"gamma": 0.1}, {"n": 150, "d": 2**40, "make": sparse_blobs}),
    "one-hot": ({}, {"n": 1100, "make": one_hot_blobs}),
    "copied rows": ({}, {"n": 1200, "make": copied_blobs}),
    "far-apart clusters": ({"gamma": 0.3}, {"n": 1100, "make": far_apart_blobs}),
    "linear shortcut": ({"kernel": "linear"}, {"n": 2000, "d": 6}),
    "linear on many features": ({"kernel": "linear"}, {"n": 1100, "d": 80}),
}


@each(KERNEL_MODELS)
@cases("path", PATHS)
def test_solver_path(Model, path):
    params, shape = path
    X, y = problem(Model, **shape)
    model = Model(**params).fit(X, y)
    assert kkt_gap(model, X, y) < model.tol
    assert model.fit_status_ == 0


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", [*KERNELS, "precomputed", dot_kernel])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_small_weighted_problem(Model, kernel, tol):
    X, y = problem(Model, k=3)
    X = kernel_values(X, X, "rbf", 0.3) if kernel == "precomputed" else X + 0.5
    weights = uneven_weights(len(y))
    model = Model(kernel=kernel, gamma=0.05, coef0=0.3, tol=tol).fit(X, y, weights)
    assert kkt_gap(model, X, y, weights) < tol


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_many_weighted_float32_rows(Model, kernel):
    X, y = problem(Model, 1500)
    X = kernel_values(X, X, "rbf", 0.3) if kernel == "precomputed" else X + 1
    X, weights = X.astype(np.float32), uneven_weights(len(y))
    assert kkt_gap(Model(kernel=kernel).fit(X, y, weights), X, y, weights) < 1e-3


@pytest.mark.parametrize(
    "model",
    [SVC(C=100), SVC(C=1e-4), SVR(C=30, epsilon=0), NuSVR(C=30, nu=0.9), OneClassSVM(nu=0.01)],
    ids=repr,
)
def test_strong_and_weak_regularisation(model):
    X, y = problem(model, 1100)
    assert kkt_gap(model.fit(X, y), X, y) < model.tol


@each([SVC, NuSVC])
@cases("shape", {"many": (600, 4, 20), "large": (1800, 4, 3), "cached": (900, 300, 3)})
def test_every_pair_of_classes(Model, shape):
    X, y = blobs(*shape)
    model = Model(class_weight={0: 1.5, 1: 0.8}).fit(X, y)
    assert kkt_gap(model, X, y) < model.tol


@pytest.mark.parametrize(
    "model",
    [OneClassSVM(nu=1), NuSVC(nu=1), NuSVR(nu=1), SVC(gamma=0), SVC(kernel="poly", degree=0)],
    ids=repr,
)
def test_ends_of_the_parameter_ranges(model):
    X, y = problem(model)
    assert kkt_gap(model.fit(X, y), X, y) < model.tol


@each(KERNEL_MODELS)
def test_the_oracle_tells_a_rough_fit_from_a_fine_one(Model):
    X, y = problem(Model)
    Reference = getattr(sklearn.svm, Model.__name__)
    fine, rough = (kkt_gap(Reference(tol=tol).fit(X, y), X, y) for tol in (1e-4, 0.3))
    assert fine < 2e-4
    assert 0.03 < rough < 0.31

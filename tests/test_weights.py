"""A weight of k is k copies of the row, and a weight of 0 is no row."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_gap, outputs
from samples import (
    CLASSIFIERS,
    KERNEL_MODELS,
    MODELS,
    blobs,
    cases,
    dot_kernel,
    each,
    problem,
    sparse_blobs,
    uneven_weights,
)
from sklearn.base import clone

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC

every_classifier = cases(
    "model",
    {
        "SVC": SVC(tol=1e-9),
        "NuSVC": NuSVC(nu=0.3, tol=1e-9),
        "LinearSVC": LinearSVC(tol=1e-12),
        "no intercept": LinearSVC(tol=1e-12, fit_intercept=False),
        "L1": LinearSVC(tol=1e-12, penalty="l1"),
        "Crammer-Singer": LinearSVC(tol=1e-12, multi_class="crammer_singer"),
    },
)


def assert_weights_are_copies(model, X, y):
    weights = uneven_weights(len(y))
    rows = np.arange(len(y)).repeat(weights)
    queries = X[:, rows] if getattr(model, "kernel", None) == "precomputed" else X
    want = outputs(clone(model).fit(queries[rows], y[rows]), queries)
    assert_allclose(outputs(clone(model).fit(X, y, weights), X), want, atol=1e-4)


@each(MODELS)
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_weights_are_copies(Model, make):
    assert_weights_are_copies(Model(tol=1e-11), *problem(Model, k=3, make=make))


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["linear", "precomputed", dot_kernel])
def test_weights_are_copies_with_any_kernel(Model, kernel):
    X, y = problem(Model, k=3)
    X = X + 2
    X = X @ X.T if kernel == "precomputed" else X
    assert_weights_are_copies(Model(kernel=kernel, tol=1e-9), X, y)


@every_classifier
@pytest.mark.parametrize("k", [2, 3])
def test_balanced_counts_the_weights(model, k):
    X, y = blobs(k=k + 1)
    assert_weights_are_copies(clone(model).set_params(class_weight="balanced"), X, y % k)


@every_classifier
def test_a_class_weight_multiplies_its_rows_weights(model):
    X, y = blobs()
    if "gamma" in model.get_params():  # 'scale' follows sample weights only
        model = clone(model).set_params(gamma=0.3)
    want = clone(model).fit(X, y, 1 + 2 * y).decision_function(X)
    got = clone(model).set_params(class_weight={1: 3}).fit(X, y).decision_function(X)
    assert_allclose(got, want, atol=1e-4)


@every_classifier
@pytest.mark.parametrize("how", ["dense", "sparse", "class_weight"])
@pytest.mark.parametrize(("k", "absent"), [(3, 0), (3, 2), (4, 1)])
def test_a_class_without_weight_disturbs_no_other(model, how, k, absent):
    X, y = blobs(k=k, sep=4)
    X, kept = sp.csr_array(X) if how == "sparse" else X, y != absent
    want = clone(model).fit(X[kept], y[kept]).predict(X)
    if how == "class_weight":
        model = clone(model).set_params(class_weight={absent: 0}).fit(X, y)
    else:
        model = clone(model).fit(X, y, kept)
    assert_array_equal(model.classes_, np.arange(k))
    assert_array_equal(model.predict(X), want)
    assert np.mean(model.decision_function(X).argmax(axis=1) == want) > 0.98


@each(KERNEL_MODELS)
def test_support_indexes_the_callers_rows(Model):
    X, y = problem(Model)
    model = Model().fit(X, y, np.arange(len(y)) >= 30)
    assert model.support_.min() >= 30
    assert_array_equal(X[model.support_], model.support_vectors_)


@each(MODELS)
@pytest.mark.parametrize("outlier", [9999.0, 1e30])
def test_an_outlier_without_weight_changes_nothing(Model, outlier):
    X, y = problem(Model)
    want = outputs(Model(tol=1e-11).fit(X[1:], y[1:]), X[1:])
    X[0] = outlier
    if y.dtype == float:
        y[0] = outlier
    model = Model(tol=1e-11).fit(X, y, np.arange(len(y)) > 0)
    assert_allclose(outputs(model, X[1:]), want, atol=1e-4)


@each(MODELS)
def test_negative_weights_are_dropped_with_a_warning(Model):
    X, y = problem(Model)
    weights = uneven_weights(len(y)) - 1
    with pytest.warns(UserWarning, match="negative sample_weight") as caught:
        model = Model().fit(X, y, weights)
    assert caught[0].filename == __file__
    assert_array_equal(outputs(model, X), outputs(Model().fit(X, y, weights.clip(0)), X))


@each(MODELS)
@cases(
    "weights",
    {
        "NaN": np.r_[np.nan, np.ones(119)],
        "infinite": np.r_[np.inf, np.ones(119)],
        "all zero": np.zeros(120),
        "too few": np.ones(119),
        "too many": np.ones(121),
        "a table": np.ones((120, 2)),
    },
)
@pytest.mark.parametrize("kernel", [None, dot_kernel])
def test_unusable_weights_are_refused(Model, weights, kernel):
    model = Model(kernel=kernel) if kernel and Model in KERNEL_MODELS else Model()
    with pytest.raises(ValueError, match="weight"):
        model.fit(*blobs(), weights)


@each(CLASSIFIERS)
@pytest.mark.parametrize("weights", [{0: 0}, {0: -1}, {0: np.nan}, {7: 1}], ids=str)
def test_unusable_class_weights_are_refused(Model, weights):
    with pytest.raises(ValueError, match="weight"):
        Model(class_weight=weights).fit(*blobs())


@each([SVC, SVR, LinearSVC, LinearSVR])
def test_one_number_weighs_every_row(Model):
    X, y = problem(Model)
    assert_allclose(outputs(Model().fit(X, y, 4), X), outputs(Model(C=4).fit(X, y), X), atol=1e-9)


def test_infeasible_nu_names_the_limit_before_any_kernel_work():
    X, y = blobs(100)[0], np.arange(100) < 7
    weights = np.where(y, 2, 1)
    with pytest.raises(ValueError, match="nu is infeasible") as caught:
        NuSVC(kernel=lambda A, B: pytest.fail("the kernel was called")).fit(X, y, weights)
    limit = float(re.search(r"largest feasible nu is (0\.\d+)", str(caught.value))[1])
    assert limit == pytest.approx(2 * 14 / 107, rel=1e-3)
    assert kkt_gap(NuSVC(nu=limit).fit(X, y, weights), X, y, weights) < 1e-3

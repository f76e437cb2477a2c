"""Fitted attributes have scikit-learn's types, layout and values."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import decision_values, dense, outputs
from releases import SPARSE_INTERFACES
from samples import KERNEL_MODELS, LINEAR_MODELS, MODELS, blobs, dot_kernel, each, fitted, problem
from sklearn import config_context

from fastsmo import SVC, SVR, LinearSVC, NuSVC

DERIVED = ["coef_", "n_support_", "_gamma", "_dual_coef_", "_intercept_"]


def assert_same_attributes(Model, X, y, atol, **params):
    ours = Model(tol=1e-9, **params).fit(X, y)
    theirs = getattr(sklearn.svm, Model.__name__)(tol=1e-9, **params).fit(X, y)
    if sp.issparse(X) and not hasattr(theirs, "classes_"):  # it leaves these uninitialised
        theirs._n_support[:] = len(theirs.support_)
    public = [name for name in vars(theirs) if name.endswith("_") and name[0] != "_"]
    for name in public + [name for name in DERIVED if hasattr(theirs, name)]:
        got, want = getattr(ours, name), getattr(theirs, name)
        if name[0] != "_":
            assert type(got) is type(want), name
            assert getattr(got, "dtype", None) == getattr(want, "dtype", None), name
        assert np.shape(got) == np.shape(want), name
        if name != "n_iter_":
            assert_allclose(dense(got), dense(want), atol=atol, rtol=atol, err_msg=name)
    for name in ("n_features_in_", "coef_", "classes_", "offset_"):
        assert hasattr(ours, name) == hasattr(theirs, name), name
    assert outputs(ours, X).shape == outputs(theirs, X).shape
    assert outputs(ours, X).dtype == outputs(theirs, X).dtype
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=atol, rtol=atol)
    assert ours.predict(X).dtype == theirs.predict(X).dtype


@each(KERNEL_MODELS)
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "precomputed", dot_kernel])
def test_kernel_models(Model, k, kernel):
    X, y = problem(Model, 40, 50, k)  # more features than rows, so the solution is unique
    X = (X @ X.T if kernel == "precomputed" else X) / 7
    assert_same_attributes(Model, X, y[::-1], 1e-4, kernel=kernel)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("interface", SPARSE_INTERFACES, ids=str)
def test_kernel_models_on_sparse_rows(Model, kernel, interface):
    X, y = problem(Model, 40, 50, 3)
    X = sp.csr_array(np.float32(X * (X > 0) / 5))
    with config_context(**interface):
        assert_same_attributes(Model, X, y, 1e-4, kernel=kernel, gamma="auto")


@each(LINEAR_MODELS)
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("params", [{"fit_intercept": False}, {"intercept_scaling": 3}], ids=str)
def test_linear_models(Model, k, params):
    assert_same_attributes(Model, *problem(Model, k=k), 1e-3, C=0.1, max_iter=10**6, **params)


@pytest.mark.parametrize("k", [2, 3])
def test_crammer_singer(k):
    params = {"multi_class": "crammer_singer", "C": 0.1, "max_iter": 100_000, "random_state": 0}
    assert_same_attributes(LinearSVC, *blobs(k=k), 1e-3, **params)


@each([SVC, NuSVC])
@pytest.mark.parametrize("k", [2, 3])
def test_public_attributes_rebuild_the_model(Model, k):
    X, y = blobs(k=k)
    labels = np.array(["pear", "fig", "lime"])[y]  # first seen is not first sorted
    model = Model(decision_function_shape="ovo").fit(X, labels)
    assert_array_equal(labels[model.support_], model.classes_.repeat(model.n_support_))
    assert_array_equal(X[model.support_], model.support_vectors_)
    got = model.decision_function(X).reshape(len(X), -1)
    assert_allclose(got, decision_values(model, X, X), atol=model.tol / 2)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_model_may_have_no_support_vectors(layout, kernel):
    X, y = blobs()
    model = SVR(kernel=kernel, epsilon=5).fit(layout(X), y)
    assert model.n_support_.tolist() == [0]
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(layout(X)), 0.5)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_scale_gamma_survives_a_large_mean(layout):
    X, y = blobs()
    assert SVC().fit(layout(X + 1e8), y)._gamma == pytest.approx(1 / (4 * X.var()))


def test_sparsify_and_densify_keep_the_model():
    X, y = blobs(d=30, k=3)
    model = LinearSVC(penalty="l1", C=0.05).fit(X, y)
    coef, want = model.coef_, model.decision_function(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_allclose(model.decision_function(X), want)
    assert_array_equal(model.densify().coef_, coef, strict=True)


@each(LINEAR_MODELS)
def test_linear_coefficients_are_assignable(Model):
    model, X = fitted(Model)
    model.coef_, model.intercept_ = np.ones_like(model.coef_, int), 2.0
    assert_allclose(outputs(model, X), X.sum(axis=1) + 2)


@each(MODELS)
def test_fit_leaves_numpys_global_generator_alone(Model):
    before = np.random.get_state()  # noqa: NPY002
    fitted(Model)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002

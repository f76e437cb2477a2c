"""The kernels of chemistry and vision, through the estimators."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import decision_values, kernel_values, kkt_gap, outputs
from samples import KERNEL_MODELS, each, problem, sparse_blobs, uneven_weights
from sklearn.metrics.pairwise import pairwise_kernels

from fastsmo import SVC

NAMES = ["laplacian", "chi2", "cosine", "intersection", "tanimoto"]
every_kernel = pytest.mark.parametrize("kernel", NAMES)


def histograms(Model, n):
    X, y = problem(Model, n, 12)
    return np.maximum(X + 0.3, 0), y


@pytest.mark.parametrize("kernel", NAMES[:3])
def test_the_twins_are_scikit_learns(kernel):
    X = histograms(SVC, 30)[0]
    want = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.4)
    assert_allclose(kernel_values(X, X, kernel, 0.4), want, atol=1e-12)


@every_kernel
@each(KERNEL_MODELS)
@pytest.mark.parametrize("n", [120, 1100])
def test_fits_are_optimal_and_predict_their_values(kernel, Model, n):
    X, y = histograms(Model, n)
    weights = uneven_weights(n)
    model = Model(kernel=kernel).fit(X, y, weights)
    assert kkt_gap(model, X, y, weights) <= model.kkt_gap_ + 1e-12 < model.tol
    queries = np.vstack([X[:50] * 1.5, np.zeros(12)])
    assert_allclose(outputs(model, queries), decision_values(model, queries, X)[:, 0], atol=1e-9)


@every_kernel
@pytest.mark.parametrize("d", [200, 20_000, 2**40])
def test_sparse_rows(kernel, d):
    X, y = sparse_blobs(1100, d, k=3)
    X.data = np.abs(X.data + 2 * (kernel != "laplacian")) * np.sign(X.data) ** (
        kernel == "laplacian"
    )
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    some = X[:40]
    assert_allclose(model.decision_function(some), decision_values(model, some, X), atol=1e-9)
    assert model.fit_status_ == 0
    votes = model.set_params(decision_function_shape="ovr").decision_function(X).round()
    assert_array_equal(model.predict(X), votes.argmax(axis=1))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_gamma_scale(layout):
    X, y = sparse_blobs(300, 400)
    X = abs(X).toarray()
    assert SVC(kernel="chi2").fit(layout(X), y)._gamma == pytest.approx(1 / X.sum(axis=1).mean())
    want = 1 / (400 * abs(X - X.mean()).mean())
    assert SVC(kernel="laplacian").fit(layout(X), y)._gamma == pytest.approx(want)


@pytest.mark.parametrize("kernel", ["chi2", "intersection"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_negative_values_are_refused(kernel, layout):
    X, y = histograms(SVC, 120)
    model = SVC(kernel=kernel).fit(layout(X), y)
    X[5, 3] = -0.25
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=f"{kernel} kernel needs X >= 0.*-0.25"):
            call(layout(X))

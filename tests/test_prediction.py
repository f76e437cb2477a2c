"""Decision values are the model's in float64, whatever batch a row comes in."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import decision_values, dense, outputs
from samples import KERNEL_MODELS, LINEAR_MODELS, blobs, each, fitted, problem, sparse_blobs
from sklearn.base import clone

from fastsmo import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM

OVO = {"decision_function_shape": "ovo"}
SPARSE = {"make": sparse_blobs}
FITS = {
    "rbf": (SVC(), {}),
    "large C": (SVC(C=300, gamma=1), {}),
    "fine tol": (SVC(tol=1e-8), {}),
    "poly": (SVC(kernel="poly", coef0=1), {}),
    "sigmoid": (SVC(kernel="sigmoid"), {}),
    "linear": (SVC(kernel="linear", **OVO), {"k": 3}),
    "many features": (SVC(), {"d": 200}),
    "several classes": (NuSVC(**OVO), {"k": 5}),
    "sparse": (SVC(**OVO), {"k": 3, **SPARSE}),
    "sparse linear": (SVC(kernel="linear"), SPARSE),
    "sparse linear with three classes": (SVC(kernel="linear", **OVO), {"k": 3, **SPARSE}),
    "very wide sparse": (SVC(gamma=0.1), {"d": 2**40, "per_row": 3, **SPARSE}),
    "regression": (SVR(C=10), {}),
    "nu regression": (NuSVR(kernel="poly"), {}),
    "one class": (OneClassSVM(), {}),
}


@pytest.fixture(scope="module", params=FITS)
def trained(request):
    """A model large enough for float32 labels, its rows, and queries both near and far."""
    model, shape = FITS[request.param]
    X, y = problem(model, 1100, **shape)
    queries, factors = X[:300].copy(), np.resize([1, 0.9, -1, 3, 0, 1.1, 30], 300)
    if sp.issparse(X):
        queries.data *= factors.repeat(np.diff(queries.indptr))
    else:
        queries *= factors[:, None]
    return clone(model).fit(X, y), X, queries


def test_values_are_float64s(trained):
    model, X, queries = trained
    got = outputs(model, queries).reshape(300, -1)
    assert_allclose(
        got, decision_values(model, queries, X), rtol=0, atol=1e-9 * max(1, abs(got).max())
    )


def test_a_rows_value_does_not_depend_on_its_batch(trained):
    model, _, queries = trained
    whole = outputs(model, queries)
    for rows in [[0], [6], [299], [3, 1, 2], np.arange(5, 42), np.arange(300)[::-1]]:
        assert_array_equal(outputs(model, queries[rows]), whole[rows])


@pytest.mark.parametrize("model", [SVC(C=3000, gamma=1), OneClassSVM(tol=2e-5)], ids=repr)
def test_labels_follow_the_values_right_up_to_the_boundary(model):
    """Float32 settles most labels, and must leave these to float64."""
    X, y = blobs(1500)
    model = clone(model).fit(X, y)
    above = model.decision_function(X) > 0
    inside, outside = X[above][:500], X[~above][:500]
    for _ in range(30):
        middle = (inside + outside) / 2
        above = model.decision_function(middle) > 0
        assert_array_equal(model.predict(middle) == 1, above)
        inside[above], outside[~above] = middle[above], middle[~above]


def test_more_values_than_are_held_at_once():
    X, y = blobs(200, k=40)
    model = SVC(**OVO).fit(X, y)
    want = np.tile(model.decision_function(X), (8, 1))
    assert_array_equal(model.decision_function(np.tile(X, (8, 1))), want)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_sparse_model_accepts_dense_rows(Model, kernel):
    X, y = problem(Model, k=3, **SPARSE)
    model = Model(kernel=kernel).fit(X, y)
    assert_allclose(outputs(model, X.toarray()), outputs(model, X), atol=1e-12)


@each(KERNEL_MODELS)
def test_a_dense_model_refuses_sparse_rows(Model):
    model, X = fitted(Model)
    with pytest.raises(ValueError, match="trained on dense data"):
        model.predict(sp.csr_array(X))


@each(LINEAR_MODELS)
@pytest.mark.parametrize("layout", [dense, sp.csr_array, lambda X: np.float32(dense(X))])
def test_linear_scores(Model, layout):
    X, y = problem(Model, 700, k=11, **SPARSE)
    model, queries = Model().fit(X, y), layout(X)
    want = dense(queries) @ model.coef_.T + model.intercept_
    assert_allclose(outputs(model, queries), want, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_scores_of_many_short_rows_and_classes(dtype):
    X, y = blobs(1200, k=7)
    model, X = LinearSVC().fit(X, y), X.astype(dtype)
    want = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), want, atol=1e-12)
    assert_array_equal(model.predict(X), want.argmax(axis=1))
    X[700, 1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X)


def test_one_class_outputs_agree():
    model, X = fitted(OneClassSVM, nu=0.2)
    values = model.decision_function(X)
    assert_array_equal(model.predict(X), np.where(values > 0, 1, -1))
    assert_allclose(model.score_samples(X), values + model.offset_)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e25])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_linear_labels_are_those_of_the_float64_scores(dtype, scale):
    """Half of the classes have a twin that float32 cannot tell from them."""
    random = np.random.default_rng(0)
    X = (scale * random.standard_normal((701, 150))).astype(dtype)
    X[0] = 0
    model = LinearSVC().fit(np.eye(150), np.arange(150))
    model.coef_, model.intercept_ = random.standard_normal((150, 150)), np.zeros(150)
    model.coef_[100:] = model.coef_[:50] + 1e-9 * random.standard_normal((50, 150))
    expected = (X.astype(float) @ model.coef_.T).argmax(axis=1)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict(X[:5]), expected[:5])
    X[3, 7] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize("kernel", ["rbf", "tanimoto", "laplacian"])
@pytest.mark.parametrize("k", [2, 3])
def test_dense_fingerprints_are_predicted_through_an_index(kernel, k):
    X, y = np.float32(np.random.default_rng(0).random((300, 1200)) < 0.03), np.arange(300) % k
    model = SVC(kernel=kernel, **OVO).fit(X, y)
    assert_allclose(outputs(model, X[:70]), decision_values(model, X[:70], X).squeeze(), atol=1e-10)
    assert model._model()._is_indexed
    assert_array_equal(model.predict(X), y)
    X[-1, -3:] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize("k", [2, 30])
def test_a_far_query_does_not_magnify_the_rounding_of_linear_weights(k):
    X, y = blobs(600, 4, k)
    model = SVC(kernel="linear", C=100, **OVO).fit(X, np.random.default_rng(0).permutation(y))
    queries = X[:9].copy()
    queries[::2, -1] = 99999999
    exact, rows = np.vectorize(Fraction, otypes=[object]), model.support_vectors_
    coef = model._model().coefficients().toarray()[0] * (-1 if k == 2 else 1)
    w = exact(coef) @ (exact(rows) - exact(model._center))
    expected = (exact(queries) @ w).astype(float) + model.intercept_[0]
    assert_allclose(outputs(model, queries).reshape(9, -1)[:, 0], expected, rtol=0, atol=1e-6)

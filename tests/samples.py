"""The estimators by kind, and small seeded problems for them."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import is_regressor

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

KERNEL_CLASSIFIERS = [SVC, NuSVC]
KERNEL_MODELS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
LINEAR_MODELS = [LinearSVC, LinearSVR]
CLASSIFIERS = [SVC, NuSVC, LinearSVC]
MODELS = KERNEL_MODELS + LINEAR_MODELS
SUPERVISED = [Model for Model in MODELS if Model is not OneClassSVM]
KERNELS = ["linear", "poly", "rbf", "sigmoid"]

allow_probability = pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")


def each(models):
    return pytest.mark.parametrize("Model", models)


def cases(name, table):
    """Parametrize over a dictionary's values, with its keys as the tests' names."""
    return pytest.mark.parametrize(name, table.values(), ids=table.keys())


def blobs(n=120, d=4, k=2, sep=2.0, seed=0):
    """k unit Gaussians, `sep` apart along the first axis, with their labels interleaved."""
    y = np.arange(n) % k
    X = np.random.default_rng(seed).standard_normal((n, d))
    X[:, 0] += sep * (y - (k - 1) / 2)
    return X, y


def sparse_blobs(n=120, d=400, k=2, per_row=8, seed=0):
    """A CSR matrix whose first column tells the classes apart."""
    values, y = blobs(n, per_row, k, seed=seed)
    stride = (d - 1) // (per_row - 1)
    offsets = np.random.default_rng(seed).integers(stride, size=(n, per_row - 1))
    columns = np.column_stack([np.zeros(n, int), 1 + stride * np.arange(per_row - 1) + offsets])
    return sp.csr_array((values.ravel(), columns.ravel(), np.arange(n + 1) * per_row), (n, d)), y


def problem(model, *args, make=blobs, **kwargs):
    """X and y to suit the model. Regressors get the labels plus noise."""
    X, y = make(*args, **kwargs)
    model = model() if isinstance(model, type) else model
    if is_regressor(model):
        y = y + 0.3 * np.random.default_rng(1).standard_normal(len(y))
    if isinstance(model, OneClassSVM):  # a linear kernel must be able to part them from the origin
        values = X.data if sp.issparse(X) else X
        values += 2
    return X, y


def fitted(Model, **params):
    """A model fitted on the default problem, and that problem's X."""
    X, y = problem(Model)
    return Model(**params).fit(X, y), X


def uneven_weights(n):
    """Whole numbers from 0 to 3."""
    return np.random.default_rng(2).integers(4, size=n)


def dot_kernel(A, B):
    return A @ B.T


def with_int64_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X

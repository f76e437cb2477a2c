"""The passes over a data matrix, each against its twin in NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense
from samples import with_int64_indices

from fastsmo._data.gram import gram
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team

BIAS = 1.5
LAYOUTS = {"dense": np.asarray, "csr": sp.csr_array, "csr64": with_int64_indices}
# Around the vector widths, and long enough to be cut into several chunks.
SHAPES = [(1, 1), (5, 3), (9, 16), (67, 17), (40, 131), (5003, 9)]


@pytest.fixture(params=SHAPES, ids=str)
def values(request):
    X = random(*request.param)
    X[1::7] = 0
    return X


@pytest.fixture(params=[(name, t) for name in LAYOUTS for t in ("float32", "float64")], ids=str)
def matrix(request, values):
    layout, dtype = request.param
    matrix = Matrix(LAYOUTS[layout](values.astype(dtype)))
    matrix.bias = BIAS
    return matrix


def random(*shape):
    """About a third of the values are zero, which the loops treat specially."""
    values = np.random.default_rng(shape).standard_normal(shape)
    return np.where(np.abs(values) < 0.4, 0, values)


def with_bias(matrix):
    return np.column_stack([dense(matrix.X), np.full(matrix.n_rows, BIAS)])


def assert_same(got, want):
    assert_allclose(got, want, rtol=1e-11, atol=1e-10)


def test_moments(matrix):
    def twin(X):
        return [X.sum(1), (X**2).sum(1), abs(X).sum(1), (X != 0).sum(1)]

    X = dense(matrix.X)
    assert_same(matrix.moments(Team()), twin(X))
    if not matrix.is_sparse:
        center = random(matrix.n_columns)
        assert_same(matrix.moments(Team(), center), twin(X - center))


def test_dots(matrix):
    for k in (1, 3, 11, 37):
        W, where = random(k, matrix.n_columns + 1), random(k, matrix.n_rows)
        want = W @ with_bias(matrix).T
        assert_same(matrix.dots(W, Team()), want)
        assert_same(matrix.dots(W, Team(), where=where), want * (where != 0))


def test_combine(matrix):
    for k in (1, 3, 11):
        factors, X = random(k, matrix.n_rows), with_bias(matrix)
        assert_same(matrix.combine(factors, Team()), factors @ X)
        assert_same(matrix.combine(factors, Team(), squared=True), factors @ X**2)


def test_outer(matrix):
    factors, X = random(2, matrix.n_rows), with_bias(matrix)
    for columns in (None, np.arange(0, X.shape[1], 2), np.array([matrix.n_columns])):
        part = X if columns is None else X[:, columns]
        want = [(part.T * line) @ part for line in factors]
        assert_same(np.triu(matrix.outer(factors, Team(), columns)), np.triu(want))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sums_do_not_depend_on_the_threads(layout):
    matrix = Matrix(LAYOUTS[layout](random(30_000, 40)))
    W, factors = random(5, 41), random(5, 30_000)

    def passes(size):
        with Team(size) as team:
            return matrix.dots(W, team), matrix.combine(factors, team), matrix.outer(factors, team)

    for alone, together in zip(passes(1), passes(3), strict=True):
        assert_array_equal(alone, together)


@pytest.mark.parametrize("method", ["dots", "combine", "outer"])
def test_operands_of_the_wrong_length_are_refused(method):
    with pytest.raises(ValueError, match="length"):
        getattr(Matrix(np.ones((5, 3))), method)(np.ones((1, 2)), Team())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (7, 513), (13, 2049), (50, 9001)], ids=str)
def test_gram(shape, dtype):
    X, center = random(*shape).astype(dtype), random(shape[1])
    rows = np.arange(len(X))[::-1].repeat(2)[1:]
    with Team(3) as team:
        found = gram(Matrix(X), rows, center, team)
    F = X[rows] - center
    assert_allclose(found, F @ F.T, rtol=1e-12, atol=1e-11)
    assert_array_equal(found, found.T)
    assert_array_equal(found, gram(Matrix(X), rows, center, Team()))

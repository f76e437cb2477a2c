"""Blocks of kernel values, in both precisions, against their twins in NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import kernel_values
from samples import KERNELS, cases, with_int64_indices

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import KernelFunction
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team

both_precisions = cases("single", {"float32": True, "float64": False})
# How the rows are stored, and the share of non-zeros that the loops are told to expect.
LAYOUTS = {
    "dense": (np.asarray, 1.0),
    "dense float32": (np.float32, 1.0),
    "dense with zeros skipped": (np.asarray, 0.1),
    "csr": (sp.csr_array, 1.0),
    "csr64 float32": (lambda X: with_int64_indices(np.float32(X)), 1.0),
}


def make_tiles(function, sources, targets, single):
    team = Team()
    placed = [function.place(Matrix(X), team) for X in (sources, targets)]
    return Tiles(function, *placed, single, team)


def assert_twins(tiles, K, single):
    """K is (source, target)."""
    rng = np.random.default_rng(0)
    sources, targets = (rng.integers(n, size=n + 2) for n in K.shape)
    weights = rng.standard_normal(len(sources))
    table = sp.random_array((len(K), 5), density=0.5, format="csr", rng=rng)
    parts = table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data
    block, error = K[np.ix_(sources, targets)], (3e-6 if single else 1e-13) * np.abs(K).max()
    summed = {"rtol": 0, "atol": error * len(sources)}
    assert_allclose(tiles.block(sources, targets), block, rtol=0, atol=error)
    assert_allclose(tiles.times(targets, sources, weights), weights @ block, **summed)
    assert_allclose(tiles.expand(targets, parts, 5), K.T[targets] @ table, **summed)
    got = tiles.expand(targets, weights[2:], 1)
    assert_allclose(got[:, 0], K.T[targets] @ weights[2:], **summed)


@both_precisions
@cases("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 70, 3), (33, 18, 150), (8300, 3, 2)], ids=str)
def test_built_in_kernels(single, layout, kind, shape):
    (store, density), (n_sources, n_targets, d) = layout, shape
    X = np.random.default_rng(0).standard_normal((n_sources + n_targets, d))
    X[2:][np.abs(X[2:]) < 0.8] = 0
    sources, targets = store(X[:n_sources]), store(X[n_sources:])
    center = None if sp.issparse(sources) else np.full(d, 0.25 * (kind == "rbf"))
    function = KernelFunction(kind, 0.7 / d, 3, 0.4, center, density)
    K = kernel_values(sources, targets, kind, 0.7 / d, 3, 0.4)
    assert_twins(make_tiles(function, sources, targets, single), K, single)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precomputed_kernel(dtype):
    K = np.random.default_rng(0).standard_normal((21, 45)).astype(dtype)
    assert_twins(make_tiles(KernelFunction("precomputed"), K, K, False), np.float64(K), False)


@both_precisions
@pytest.mark.parametrize(
    ("kind", "degree"), [("rbf", 1), ("sigmoid", 1), *(("poly", d) for d in (0, 1, 2, 4, 7))]
)
def test_each_function_over_its_whole_range(single, kind, degree):
    sizes = np.r_[0, np.geomspace(1e-6, 1e4, 300)]
    source, targets = np.array([[0.0 if kind == "rbf" else 1.0]]), np.r_[-sizes, sizes][:, None]
    function = KernelFunction(kind, 1.0, degree, 0.0, np.zeros(1))
    got = make_tiles(function, source, targets, single).block(np.arange(1), np.arange(602))
    error = 1e-6 if single else 1e-14
    want = kernel_values(source, targets, kind, 1.0, degree)
    assert_allclose(got, want, rtol=error, atol=error)


@pytest.mark.parametrize("row", [-1, 4])
def test_rows_out_of_range_are_refused(row):
    tiles = make_tiles(KernelFunction("linear", center=np.zeros(4)), np.eye(4), np.eye(4), False)
    with pytest.raises(IndexError):
        tiles.block(np.array([row]), np.arange(4))
    with pytest.raises(IndexError):
        tiles.times(np.array([row]), np.arange(4), np.ones(4))

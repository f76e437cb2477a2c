"""Kernel values in each precision, against their twins in NumPy and their own error bounds."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kernel_values
from samples import cases, with_int64_indices

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import BUILT_IN
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._kernels.stored import Stored, survey
from fastsmo._kernels.tiles import Tiles
from fastsmo._parallel.team import Team

both_precisions = cases("single", {"float32": True, "float64": False})
every_kernel = pytest.mark.parametrize("kind", BUILT_IN)
# How the rows are stored, and whether the loops skip zeros.
LAYOUTS = {
    "dense": (np.asarray, False),
    "dense float32": (np.float32, False),
    "dense with zeros skipped": (np.asarray, True),
    "csr": (sp.csr_array, True),
    "csr64 float32": (lambda X: with_int64_indices(np.float32(X)), True),
}


def make_tiles(kernel, sources, targets, single, skips_zeros=False):
    sides = [kernel.prepare(Matrix(X), Team(), skips_zeros) for X in (sources, targets)]
    return Tiles(kernel, *sides, single, Team())


def rows_for(kind, n, d):
    X = np.random.default_rng(0).standard_normal((n, d))
    X[2:][np.abs(X[2:]) < 0.8] = 0
    return abs(X) if BUILT_IN[kind].needs_non_negative else X


def assert_twins(values, K, single):
    """K is (source, target)."""
    rng = np.random.default_rng(0)
    sources, targets = (rng.integers(n, size=n + 2) for n in K.shape)
    weights = rng.standard_normal(len(sources))
    block, error = K[np.ix_(sources, targets)], (3e-6 if single else 1e-13) * np.abs(K).max()
    assert_allclose(values.block(sources, targets), block, rtol=0, atol=error)
    want = weights @ block, abs(weights) @ block
    assert_allclose(values.times(targets, sources, weights), want, 0, error * len(sources))


@both_precisions
@cases("layout", LAYOUTS)
@every_kernel
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 70, 3), (34, 18, 300), (8300, 3, 2)], ids=str)
def test_built_in_kernels(single, layout, kind, shape):
    (store, skips_zeros), (n_sources, n_targets, d) = layout, shape
    X, Kernel = rows_for(kind, n_sources + n_targets, d), BUILT_IN[kind]
    sources, targets = store(X[:n_sources]), store(X[n_sources:])
    center = None if sp.issparse(sources) else np.full(d, 0.25 * Kernel.is_shift_invariant)
    tiles = make_tiles(Kernel(0.7 / d, 3, 0.4, center), sources, targets, single, skips_zeros)
    assert_twins(tiles, kernel_values(sources, targets, kind, 0.7 / d, 3, 0.4), single)


@both_precisions
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 45, 1100])
def test_stored_values(single, dtype, n):
    K = np.random.default_rng(0).standard_normal((n, n)).astype(dtype)
    places = np.random.default_rng(1).permutation(n)
    assert_twins(Stored(K, places, single, Team()), np.float64(K[places][:, places]), single)


@pytest.mark.parametrize("n", [1, 32, 77])
def test_survey(n):
    K = np.random.default_rng(0).standard_normal((n, n))
    largest, asymmetry = survey(K, Team())
    assert asymmetry == abs(K - K.T).max()
    assert largest >= abs(K).max()
    for flaw in (np.nan, np.inf):
        K[n // 2, 0] = flaw
        assert np.isnan(survey(K, Team())).all()


def awkward_matrix(kind, store, tails):
    """Its rows come in runs of copies, whose errors add up in step."""
    X = rows_for(kind, 22, 40).repeat(50, axis=0)
    X *= np.exp(tails * np.random.default_rng(1).standard_normal((22, 1))).repeat(50, axis=0)
    kernel = BUILT_IN[kind](0.1, 3, 0.4, np.zeros(40) if store is np.asarray else None)
    return KernelMatrix(kernel, Matrix(store(X)), np.arange(1100), 1 << 25, Team()), X


@every_kernel
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("tails", [0, 1, 4])
@pytest.mark.parametrize("kept_in", [None, np.float32, np.float64])
def test_no_score_is_further_from_the_truth_than_its_bound(kind, store, tails, kept_in):
    matrix, X = awkward_matrix(kind, store, tails)
    rows, targets = matrix.kept, matrix.kept[::50].copy()
    coef = np.random.default_rng(2).standard_normal(22).repeat(50)
    if kept_in and matrix.largest < 1e8:
        matrix = matrix.stored(rows[::-1].copy(), kept_in, Team())
    with matrix.on(Team()) as K:
        truth, least, _ = K.exact_times(targets, rows, coef)
        if tails < 4:
            twin = kernel_values(X[targets], X, kind, 0.1, 3, 0.4) @ coef
            assert_allclose(truth, twin, rtol=0, atol=1e-10 * abs(twin).max())
        for single in {False, matrix.float32_error < np.inf}:
            scores, mass = K.times(targets, rows, coef, single)
            bound = matrix.error_bound(targets, rows, coef, mass, single)
            assert (abs(scores - truth) <= bound + least).all()


@every_kernel
def test_few_long_rows_are_stored_by_way_of_blas(kind):
    X = rows_for(kind, 20, 9000) + 1
    center = np.full(9000, 1.0 * BUILT_IN[kind].is_shift_invariant)
    rows = np.array([5, 3, 11, 19, 0])
    whole = KernelMatrix(BUILT_IN[kind](1e-4, 2, 1.0, center), Matrix(X), rows, 1 << 20, Team())
    with whole.stored(rows, np.float64, Team()).on(Team()) as K:
        block = K.block(rows, rows)
    assert_allclose(block, kernel_values(X[rows], X[rows], kind, 1e-4, 2, 1.0), rtol=1e-11)
    assert_array_equal(block, block.T)


@both_precisions
@pytest.mark.parametrize(
    ("kind", "degree"), [("rbf", 1), ("sigmoid", 1), *(("poly", d) for d in (0, 1, 2, 4, 7))]
)
def test_each_function_over_its_whole_range(single, kind, degree):
    sizes = np.r_[0, np.geomspace(1e-6, 1e4, 300)]
    source, targets = np.array([[0.0 if kind == "rbf" else 1.0]]), np.r_[-sizes, sizes][:, None]
    kernel = BUILT_IN[kind](1.0, degree, 0.0, np.zeros(1))
    got = make_tiles(kernel, source, targets, single).block(np.arange(1), np.arange(602))
    error = 1e-6 if single else 1e-14
    want = kernel_values(source, targets, kind, 1.0, degree)
    assert_allclose(got, want, rtol=error, atol=error)


@pytest.mark.parametrize("row", [-1, 4])
def test_rows_out_of_range_are_refused(row):
    tiles = make_tiles(BUILT_IN["linear"](center=np.zeros(4)), np.eye(4), np.eye(4), False)
    with pytest.raises(IndexError):
        tiles.block(np.array([row]), np.arange(4))
    with pytest.raises(IndexError):
        tiles.times(np.array([row]), np.arange(4), np.ones(4))

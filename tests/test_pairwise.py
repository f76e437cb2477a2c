"""The one-vs-one loops, each against a naive twin."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import pair_coefficients
from scipy.optimize import minimize

from fastsmo._models.pairwise import fit_sigmoid, pair_weights, tally
from fastsmo._models.probability import couple


def ternary(*shape):
    return np.random.default_rng(0).integers(-1, 2, shape) * 0.7


@pytest.mark.parametrize("counts", [[2, 3, 1], [4, 0, 1, 7, 0], [0, 0, 0]], ids=str)
def test_pair_weights(counts):
    packed = ternary(len(counts) - 1, sum(counts))
    want = pair_coefficients(SimpleNamespace(dual_coef_=packed, n_support_=counts))
    parts = pair_weights(packed, np.array(counts, np.int64))
    assert_array_equal(sp.csr_array(parts[::-1], want.shape).toarray(), want)


@pytest.mark.parametrize("k", [2, 3, 4, 19])
def test_tally(k):
    pairs = list(combinations(range(k), 2))
    values = ternary(50, len(pairs))
    votes, sums = np.zeros((2, 50, k))
    for (i, j), value in zip(pairs, values.T, strict=True):
        votes[:, i] += value > 0
        votes[:, j] += value <= 0
        sums[:, i] += value
        sums[:, j] -= value
    assert_array_equal(tally(values, k, False), votes)
    assert_allclose(tally(values, k, True), votes + sums / (3 * (np.abs(sums) + 1)), atol=1e-12)


@pytest.mark.parametrize("separation", [-1, 0.5, 2, 10])
def test_fit_sigmoid(separation):
    rng = np.random.default_rng(0)
    is_first, weights = np.arange(90) < 30, rng.uniform(0.2, 2, 90)
    values = rng.standard_normal(90) + separation * (is_first - 0.5)
    first, second = weights[:30].sum(), weights[30:].sum()
    target = np.where(is_first, (first + 1) / (first + 2), 1 / (second + 2))

    def loss(sigmoid):
        u = sigmoid[0] * values + sigmoid[1]
        return weights @ (np.logaddexp(0, u) - (1 - target) * u)

    got = fit_sigmoid(values, weights, 30)
    assert got[0] < 0
    assert loss(got) < minimize(loss, [-1, 0], bounds=[(None, -1e-3), (None, None)]).fun + 1e-5


@pytest.mark.parametrize("k", [2, 3, 7])
def test_coupling_recovers_consistent_probabilities(k):
    want = np.random.default_rng(0).dirichlet(np.full(k, 3), 20)
    values = np.transpose([np.log(want[:, i] / want[:, j]) for i, j in combinations(range(k), 2)])
    ones = np.ones(values.shape[1])
    assert_allclose(couple(values, -ones, 0 * ones, np.ones(k, bool)), want)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pair_weights(np.ones((2, 4)), np.array([2, 2, 2])),
        lambda: pair_weights(np.ones((2, 4)), np.array([5, -1, 0])),
        lambda: tally(np.ones((1, 3)), 4, True),
        lambda: fit_sigmoid(np.ones(4), np.ones(3), 2),
    ],
)
def test_mismatched_arrays_are_refused(call):
    with pytest.raises(ValueError, match="do not match"):
        call()

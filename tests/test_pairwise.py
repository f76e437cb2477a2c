"""The one-vs-one loops, each against a naive twin."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import pair_coefficients
from scipy.optimize import minimize

from fastsmo._data.matrix import Matrix
from fastsmo._models.kernel import KernelModel
from fastsmo._models.pairwise import fit_sigmoids, tally
from fastsmo._models.probability import couple
from fastsmo._parallel.team import Team


def ternary(*shape):
    return np.random.default_rng(0).integers(-1, 2, shape) * 0.7


def model_of(counts):
    """A model with a precomputed kernel, and its (support vector, pair) coefficients."""
    packed = ternary(len(counts) - 1, sum(counts))
    model = KernelModel(None, np.arange(sum(counts)), packed, np.array(counts))
    return model, pair_coefficients(SimpleNamespace(dual_coef_=packed, n_support_=counts))


layouts = pytest.mark.parametrize("counts", [[2, 3, 1], [4, 0, 1, 70, 0], [2] * 30], ids=str)


@layouts
def test_the_pairs_coefficients(counts):
    model, want = model_of(counts)
    assert_array_equal(model.coefficients().toarray().T, want)
    for i, j in combinations(range(len(counts)), 2):
        columns, coef = model.pair(i, j)
        assert_array_equal(coef, want[columns, model.pair_index(i, j)])


@layouts
def test_the_winner_has_the_most_votes_however_they_tie(counts):
    model, coef = model_of(counts)
    K = np.random.default_rng(1).integers(-2, 3, (300, sum(counts))) * 1.0
    arguments = Matrix(K), ternary(coef.shape[1]) / 7, Team()
    values = next(model.values(*arguments))
    assert_allclose(values, K @ coef + arguments[1], atol=1e-12)
    assert_array_equal(next(model.winners(*arguments)), tally(values, len(counts), False).argmax(1))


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

    got = fit_sigmoids(values[None], weights, np.array([0, 30, 90]), Team())[:, 0]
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
        lambda: tally(np.ones((1, 3)), 4, True),
        lambda: fit_sigmoids(np.ones((1, 4)), np.ones(3), np.array([0, 2, 4]), Team()),
    ],
)
def test_mismatched_arrays_are_refused(call):
    with pytest.raises(ValueError, match="do not match"):
        call()

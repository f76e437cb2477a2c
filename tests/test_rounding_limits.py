"""Corners where a solver's own safeguards against rounding can spoil the answer."""

import numpy as np
import pytest
from oracles import kkt_gap, linear_gap
from samples import each, problem

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, NuSVR


@each([SVC, SVR, NuSVR])
@pytest.mark.parametrize("shape", [(40, 2), (300, 1), (1100, 3)], ids=str)
def test_rows_of_zeros_in_a_linear_kernel(Model, shape):
    for seed in range(4):
        X, y = problem(Model, *shape, sep=1, seed=seed)
        X[::3] = 0
        assert kkt_gap(Model(kernel="linear", C=30).fit(X, y), X, y) < 1e-3


@pytest.mark.parametrize("model", [SVR(), NuSVR(nu=1)], ids=repr)
def test_limiting_a_huge_bound_leaves_the_small_ones_alone(model):
    X, y = problem(model, 40, 120)
    X[-13:] = X[:13]  # with other targets, so that light rows end at their bounds
    data = 100 * X, y, np.geomspace(1e-4, 100, 40)
    model.set_params(kernel="linear", C=1000, tol=1e-5)
    assert kkt_gap(model.fit(*data), *data) < model.tol


@pytest.mark.filterwarnings("ignore:.*float64 can resolve no more")
@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR()], ids=repr)
def test_a_linear_fit_at_its_limit_reports_its_best_gap(model):
    for seed in range(4):
        X, y = problem(model, 30, 60, k=3, seed=seed)
        X[-10:] = X[:10]
        data = (X + 3) * np.geomspace(1, 100, 60), y, np.geomspace(1e-4, 100, 30)
        model.set_params(C=1000, tol=1e-7).fit(*data)
        assert linear_gap(model, *data) < 1e-4
        assert model.dual_gap_ < 1e-4

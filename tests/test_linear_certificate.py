"""The linear models' certificate against exact arithmetic, and the awkward data it must survive."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from samples import blobs, cases, problem
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from fastsmo import LinearSVC, LinearSVR
from fastsmo._data.compensated import precise_combine, precise_dots
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear import certificate
from fastsmo._solvers.linear.problem import JointProblem, Loss, Problems

SQUARED = "squared_epsilon_insensitive"
MODELS = {
    "squared hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "L1": LinearSVC(penalty="l1"),
    "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
    "absolute": LinearSVR(),
    "tube": LinearSVR(epsilon=0.2),
    "squared tube": LinearSVR(loss=SQUARED, epsilon=0.1),
}
every_model = cases("model", MODELS)
exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def with_bias(matrix):
    X = matrix.X.toarray() if matrix.is_sparse else matrix.X
    return exact(np.column_stack([X, np.full(len(X), matrix.bias)]))


def exact_gap(matrix, problems, w, alpha):
    """Primal less dual, over the primal, in rational arithmetic."""
    X, w = with_bias(matrix), exact(w)
    if isinstance(problems, JointProblem):
        own, cost = np.eye(problems.n_classes, dtype=int)[problems.labels], exact(problems.cost)
        W, shares = w.reshape(own.shape[1], -1), exact(np.maximum(-alpha, 0))
        shares = shares.reshape(len(W), -1).T * (1 - own)
        shares *= (cost / np.maximum(shares.sum(axis=1), cost))[:, None]
        V, scores = (own * shares.sum(axis=1)[:, None] - shares).T @ X, X @ W.T
        losses = (1 - own + scores).max(axis=1) - (scores * own).sum(axis=1)
        primal = (W * W).sum() / 2 + cost @ losses
        return float(1 - (shares.sum() - (V * V).sum() / 2) / primal)
    y, cost, alpha = map(exact, (*problems.target, *problems.cost, *problems.feasible(alpha)))
    one_sided, squared, epsilon = problems.loss
    residual, epsilon = y - X @ w, Fraction(epsilon)
    excess = np.maximum(residual * y if one_sided else abs(residual) - epsilon, 0)
    primal = (abs(w).sum() if problems.l1 else w @ w / 2) + cost @ excess ** (1 + squared)
    if problems.l1:
        alpha = alpha / max(1, abs(alpha @ X).max())
    dual = alpha @ y - epsilon * abs(alpha).sum() - int(squared) * (alpha**2 / (4 * cost)).sum()
    return float(1 - (dual - (0 if problems.l1 else (alpha @ X) @ (alpha @ X) / 2)) / primal)


def solved(model, X, y, weights=None):
    """Publish a solve; return what the certificate takes, and the gap that it gave."""
    team = Team()
    data = model._prepare(X, y, weights, team)
    state = model._solve(data, None, team)
    model._publish(data, state, team)
    if tasks := model._tasks(data, 1):
        problems = data.problems(tasks[0], model._penalty)
    else:
        problems = JointProblem(data.y, len(data.classes), model.C * data.weights)
    return data.matrix, problems, state.weights[0], state.alpha[0], state.gap[0]


def sample(model, n=300, d=6):
    return problem(model, n, d, 3 if getattr(model, "multi_class", "ovr") != "ovr" else 2, 1.0)


def spoil(X, kind):
    random, X = np.random.default_rng(0), X.copy()
    some = random.random(len(X)) < 0.05
    if kind == "a code in one column":
        X[some, 2] = 2e9
    elif kind == "codes in several columns":
        X[:, :5][random.random((len(X), 5)) < 0.05] = 2e9
    elif kind == "codes in the same rows":
        X[some, 1:4] = -99999999
    elif kind == "two timestamps":
        X[:, 2] = 1.7e9 + 1e6 * X[:, 2]
        X[:, 3] = X[:, 2] + 100 * X[:, 3]
    else:
        X = np.exp(3 * X) if kind == "lognormal" else X / random.standard_normal((len(X), 1)) ** 2
    return X


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compensated_sums_survive_cancellation(layout, dtype):
    random = np.random.default_rng(0)
    X = random.standard_normal((20, 6)).astype(dtype)
    X[:, 1] = X[:, 4] = 2e9
    matrix, W, A = Matrix(layout(X)), random.standard_normal((2, 7)), random.random((2, 20))
    matrix.bias, W[:, 4], A[:, 10:] = 3.0, -W[:, 1], -A[:, :10]
    X = with_bias(matrix)
    assert_allclose(precise_dots(matrix, W, Team()), (exact(W) @ X.T).astype(float), 1e-15)
    assert_allclose(precise_combine(matrix, A, Team()), (exact(A) @ X).astype(float), 1e-15, 1e-20)


@every_model
@pytest.mark.parametrize("noise", [0, 1e-6, 0.1])
def test_the_gap_is_the_exact_one_rounded_up(model, noise):
    X, y = sample(model, 60)
    matrix, problems, w, alpha, _ = solved(clone(model), X, y, 1 + np.arange(60) % 3)
    random = np.random.default_rng(0)
    w, alpha = (part + noise * random.standard_normal(len(part)) for part in (w, alpha))
    problems = problems._replace(cap=np.inf if isinstance(problems, JointProblem) else None)
    gap = certificate.certify(matrix, problems, w[None], alpha[None], 1e-4, Team())[0]
    assert 0 <= gap - exact_gap(matrix, problems, w, alpha) < 1e-9


def test_the_sums_of_blocks_add_up():
    X, y = sample(LinearSVR())
    matrix, problems, w, alpha, gap = solved(LinearSVR(), X, y)

    def block(rows, precise):
        part = Matrix(X[rows])
        part.bias = matrix.bias
        own = Problems(Loss(False, False), y[None, rows], problems.cost[:, rows], problems.cap)
        return certificate.measure(part, own, w[None], alpha[None, rows], Team(), precise)

    def total(precise):
        parts = block(slice(100), precise), block(slice(100, None), precise)
        return certificate.Sums(*map(np.add, *parts, strict=True))

    assert certificate.prove(total, w[None], 1e-4)[0] == pytest.approx(gap, abs=1e-11)


@every_model
@cases("shape", {"tall": (300, 6), "wide": (40, 90)})
@pytest.mark.parametrize(
    "kind",
    [
        "a code in one column",
        "codes in several columns",
        "codes in the same rows",
        "two timestamps",
        "lognormal",
        "heavy tails",
    ],
)
def test_vast_features_give_the_optimum(model, shape, kind):
    X, y = sample(model, *shape)
    *point, gap = solved(clone(model), spoil(X, kind), y)
    assert exact_gap(*point) <= gap <= model.tol


@pytest.mark.parametrize("dual", ["auto", True])
@pytest.mark.parametrize("fill", [-9999, 1e20, 9.97e36])
@pytest.mark.parametrize(("count", "shift"), [(1, 0), (60, 0), (20, 300)])
def test_fill_values_in_y_are_only_outliers(dual, fill, count, shift):
    X = blobs(1000, 5)[0]
    y = X @ np.arange(5.0) + shift + 0.1 * np.random.default_rng(1).standard_normal(1000)
    filled, near = y.copy(), y.copy()
    filled[:count], near[:count] = fill, y[:count] + 3 * np.sign(fill)

    def objective(model):
        """Moving an outlier further out adds a constant to it, and changes nothing else."""
        w = np.r_[model.coef_, model.intercept_]
        return w @ w / 2 + 10 * np.abs(near - model.predict(X)).sum()

    least = objective(LinearSVR(C=10, tol=1e-9).fit(X, near))
    assert objective(LinearSVR(C=10, dual=dual).fit(X, filled)) <= least * (1 + 1e-4)


def test_one_fill_value_among_zeros_moves_nothing():
    X, y = blobs(500)[0], np.zeros(500)
    y[3] = 1e20
    assert_allclose(LinearSVR().fit(X, y).predict(X), 0, atol=1e-6)


def test_a_squared_loss_follows_its_outlier():
    X, y = problem(LinearSVR, 200)
    y[7] = 1e37
    want = np.linalg.solve(X.T @ X + np.eye(4) / 2, X.T @ y)
    assert_allclose(
        LinearSVR(loss=SQUARED, fit_intercept=False).fit(X, y).coef_,
        want,
        atol=0.01 * np.linalg.norm(want),
    )


@every_model
@pytest.mark.parametrize("weight", [1e9, 1e30])
def test_one_huge_weight_is_only_a_constraint(model, weight):
    X, y = sample(model)
    weights = np.ones(len(y))
    weights[3] = 1e6
    want = outputs(clone(model).set_params(tol=1e-7).fit(X, y, weights), X)
    weights[3], model = weight, clone(model)
    if weight > 1e15 and is_regressor(model) and not model.epsilon:  # no residual is exactly 0
        with pytest.warns(ConvergenceWarning, match="sample_weight of row 3"):
            model.fit(X, y, weights)
    else:
        model.fit(X, y, weights)
    assert_allclose(outputs(model, X), want, atol=0.1)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_loss_that_no_model_can_lower_does_not_swamp_the_gap(loss):
    X, y = blobs(300, sep=1)
    X[0], weights = 0, np.r_[1e12, np.ones(299)]
    model = LinearSVC(loss=loss, fit_intercept=False)
    want = clone(model).set_params(tol=1e-9).fit(X[1:], y[1:]).coef_
    assert_allclose(model.fit(X, y, weights).coef_, want, atol=0.02)


@every_model
@pytest.mark.parametrize("max_iter", [6, 1000])
@pytest.mark.filterwarnings("ignore:.*max_iter=6")
def test_a_warm_start_is_never_worse_than_a_cold_one(model, max_iter):
    X, y = sample(model, 200, 20)
    X, model = np.exp(2 * X), clone(model).set_params(C=100, max_iter=max_iter)
    cold = clone(model).fit(X, y).dual_gap_
    for earlier in (X[::-1], X * 1e-3):
        warm = clone(model).set_params(warm_start=True).fit(earlier, y).fit(X, y)
        assert warm.dual_gap_ <= max(cold, model.tol)


@every_model
def test_a_tol_beyond_float64_is_not_relaxed(model):
    with pytest.warns(ConvergenceWarning, match="finer than float64"):
        model = clone(model).set_params(tol=1e-20).fit(*sample(model))
    assert 1e-20 < model.dual_gap_ < 1e-11


@pytest.mark.parametrize(("form", "name"), [(np.asarray, "2"), (pd.DataFrame, "'c'")])
def test_the_warning_names_the_column_to_blame(form, name):
    X, y = blobs(200)
    X[::7, 2] = 1e40
    X = form(X, columns=list("abcd")) if form is pd.DataFrame else X
    with pytest.warns(ConvergenceWarning, match=f"Column {name} holds 1e\\+40"):
        LinearSVC(loss="hinge").fit(X, y)


@every_model
def test_watching_a_fit_does_not_change_it(model):
    X, y = problem(model, 200, 30, k=20)
    watched = clone(model).set_params(verbose=True).fit(X, y)
    assert_array_equal(watched.coef_, clone(model).fit(X, y).coef_)

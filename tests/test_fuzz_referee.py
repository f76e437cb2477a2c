"""The fuzzer's referee passes sound models, whoever fitted them, and catches spoiled ones."""

import copy
from fractions import Fraction

import numpy as np
import oracles
import pytest
import sklearn.svm
from fuzz import exact, kkt, primal, problems, referee, runner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

each = pytest.mark.parametrize
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((240, 4))
TARGETS = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * RANDOM.standard_normal(240)
ONES = np.ones(240)
KERNEL_MODELS = [("SVC", 2), ("SVC", 4), ("NuSVC", 2), ("NuSVC", 3)]
KERNEL_MODELS += [("SVR", 0), ("NuSVR", 0), ("OneClassSVM", 0)]
LINEAR_MODELS = [
    ("LinearSVC", 2, {"loss": "hinge"}),
    ("LinearSVC", 3, {}),
    ("LinearSVC", 2, {"penalty": "l1"}),
    ("LinearSVC", 3, {"multi_class": "crammer_singer"}),
    ("LinearSVR", 0, {"epsilon": 0.1}),
    ("LinearSVR", 0, {"loss": "squared_epsilon_insensitive"}),
]


def fitted(name, k, rows=X, **params):
    """scikit-learn's model, which claims a looser `tol` than it was fitted with."""
    y = TARGETS.argsort().argsort() * k // len(X) if k else TARGETS
    model = getattr(sklearn.svm, name)(tol=1e-7, max_iter=10**6, **params)
    return model.fit(rows, y).set_params(tol=1e-3), y


def kinds(model, y, rows=X):
    return [fault.partition(":")[0] for fault in referee.faults(model, rows, y, queries=5 * rows)]


@each("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed"])
@each("name, k", KERNEL_MODELS)
def test_sound_kernel_models_pass(name, k, kernel):
    margin = {"nu": 0.8} if name == "NuSVC" else {}
    rows = X + (name == "OneClassSVM")
    rows = oracles.kernel_values(rows, rows, "rbf") if kernel == "precomputed" else rows
    model, y = fitted(name, k, rows, kernel=kernel, gamma=0.1, coef0=0.1, **margin)
    assert kinds(model, y, rows) == []


@each("name, k", KERNEL_MODELS)
def test_the_gap_is_the_plain_oracles(name, k):
    model, y = fitted(name, k)
    model.set_params(tol=0.05).fit(X, y)
    gap = kkt.Conditions(model, y, ONES).gap(*exact.decision_function(model, X)(X))
    assert gap == pytest.approx(oracles.kkt_gap(model, X, y), rel=1e-6)
    assert kinds(model.set_params(tol=1e-3), y)[0] == "KKT gap"


@each("name, k", KERNEL_MODELS)
def test_spoiled_kernel_models_are_caught(name, k):
    model, y = fitted(name, k)
    shifted, unbalanced, boastful = (copy.deepcopy(model) for _ in range(3))
    shifted.intercept_ = model.intercept_ + 0.01
    assert {"KKT gap", "values of training rows", "values of queries"} <= set(kinds(shifted, y))
    unbalanced.dual_coef_.flat[np.abs(model.dual_coef_).argmax()] *= 0.999
    assert kinds(unbalanced, y)[0] == "infeasible"
    boastful.fit(X, y).kkt_gap_ = 1e-6
    assert "kkt_gap_ too low" in kinds(boastful.set_params(tol=2e-3), y)


@each("name, k", [("SVC", 2), ("SVC", 4), ("LinearSVC", 3), ("OneClassSVM", 0)])
def test_one_wrong_label_is_caught(name, k):
    model, y = fitted(name, k)
    sound = copy.copy(model)

    def predict(rows):
        labels = sound.predict(rows)
        labels[0] = (labels[0] + 1) % k if k else -labels[0]
        return labels

    model.predict = predict
    assert kinds(model, y) == ["labels of training rows", "labels of queries"]


def test_an_intercept_at_the_end_of_its_range_is_caught():
    model, y = fitted("SVC", 2, C=1e-4)
    assert kinds(model, y) == []
    model.intercept_, model._intercept_ = model.intercept_ + 0.9, model._intercept_ - 0.9
    assert kinds(model, y) == ["intercept"]


def test_a_raised_nu_must_be_on_record():
    model, y = fitted("NuSVC", 3, nu=0.5)
    assert kinds(model.set_params(nu=0.1), y) == ["KKT gap"]
    model.nu_ = 0.6  # another pair's
    assert kinds(model, y) == []


@each("name, k, params", LINEAR_MODELS)
def test_the_excess_of_linear_models_is_found_in_full(name, k, params):
    model, y = fitted(name, k, **params)
    assert kinds(model, y) == []
    model.coef_ = 1.1 * model.coef_
    assert kinds(model, y) == ["objective"]
    if "penalty" not in params:  # for which the oracle's bound is not tight
        wanted = oracles.linear_gap(model, X, y)
        assert primal.excess(model, X, y, ONES) == pytest.approx(wanted, rel=0.01)


@each("fill", [1e6, 1e20, -1e37])
def test_one_huge_loss_hides_nothing(fill):
    model, y = fitted("LinearSVR", 0)
    first = np.arange(len(y)) == 0
    model = clone(model).set_params(tol=1e-7).fit(X, np.where(first, 20 * np.sign(fill), y))
    assert kinds(model.set_params(tol=1e-3), np.where(first, fill, y)) == []
    model.coef_ = 0.8 * model.coef_
    assert kinds(model, np.where(first, fill, y)) == ["objective"]


def test_a_rare_class_on_the_wrong_side_is_no_huge_loss():
    y = np.arange(len(X)) < 10
    model = sklearn.svm.LinearSVC(loss="hinge", C=1e-3).fit(X, y).set_params(C=1e3)
    model.coef_, model.intercept_ = np.zeros((1, 4)), np.array([-1.0])
    (objective,) = primal._objectives(model, X, y, ONES)
    assert objective.size() == 0.5 + 10 * 2 * 1e3


@each("kernel", sorted(set(problems.KERNELS) - {"linear", "precomputed"}))
def test_values_lie_within_their_bounds(kernel):
    rows = np.exp(2 * X) * (X > -0.5)
    rows[:9] = 0
    model, _ = fitted("SVC", 3, rows, gamma=0.01)
    model.kernel = kernel
    decide = exact.decision_function(model, rows)
    (values, errors), (precise, _) = decide(rows), decide(rows.astype(exact.LONG))
    assert (np.abs(values - precise) <= errors).all()
    assert (errors < 1e-9 * np.maximum(1, np.abs(values).max(axis=1, keepdims=True))).all()
    assert_allclose(values, oracles.decision_values(model, rows, rows), rtol=1e-7, atol=1e-9)


def test_weights_are_summed_exactly():
    a, b = np.array([0.1, -0.1 + 1e-17, 1e-9]), np.array([2e9 + 0.1, 2e9, -3.0])
    wanted = sum(Fraction(p) * Fraction(q) for p, q in zip(a, b, strict=True))
    assert exact._exact_dot(a, b) == float(wanted)


def test_a_seed_always_gives_the_same_problem():
    for seed in runner.choose_seeds(0, 10, ["SVR"], ["chi2", "rbf"]):
        first, second = problems.generate(seed), problems.generate(seed)
        assert str(first) == str(second)
        assert str(first).startswith(("SVR(kernel=chi2", "SVR(kernel=rbf"))
        assert_array_equal(oracles.dense(first.X), oracles.dense(second.X))


@each(
    "verdict, others, passes",
    [("warned", 0, True), ("SILENT MISS", 999, False), ("crash", 999, False),
     ("slow", 199, False), ("slow", 200, True)],
)  # fmt: skip
def test_what_fails_a_run(verdict, others, passes):
    assert runner.summarise([runner.Outcome(verdict)] + [runner.Outcome("ok")] * others) == passes

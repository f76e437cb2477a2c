"""Feasibility and optimality over random kernels, scales, weights and input forms."""

import numpy as np
import pytest
import scipy.sparse as sp
from forms import read_only, unsorted, with_duplicates
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from oracles import decision_values, dense, kkt_gap, linear_gap, outputs
from samples import KERNEL_MODELS, KERNELS, each, problem, with_int64_indices

from fastsmo import LinearSVC, LinearSVR, NuSVC

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    phases=[Phase.generate],  # shrinking a failure would take minutes of fits
    suppress_health_check=list(HealthCheck),
)
FORMS = [np.asarray, np.float32, np.asfortranarray, read_only]
FORMS += [sp.csc_array, unsorted, with_duplicates, with_int64_indices]


def powers_of_ten(low, high):
    return st.integers(low, high).map(lambda exponent: 10.0**exponent)


@st.composite
def training_sets(draw, model, sizes, widest_scale):
    """(X in some form, y, weights), with rows that may be sparse, shifted or repeated."""
    n, d, k = draw(st.sampled_from(sizes)), draw(st.integers(1, 20)), draw(st.integers(2, 4))
    seed = draw(st.integers(0, 999))
    rng = np.random.default_rng(seed)
    X, y = problem(model, n, d, k, sep=draw(st.sampled_from([2, 0.5, 6])), seed=seed)
    X += draw(st.sampled_from([0, 3]))
    X *= rng.random(X.shape) < draw(st.sampled_from([1, 0.3]))
    X *= draw(powers_of_ten(-widest_scale, widest_scale)) * rng.uniform(0.1, 1, d)
    if draw(st.booleans()):
        X[-(n // 3) :] = X[: n // 3]
    choices = [np.ones(n), rng.integers(4, size=n), 10 ** rng.uniform(-3, 1, n)]
    weights = choices[draw(st.integers(0, 2))]
    weights[:k] = 1  # every class keeps some weight
    return draw(st.sampled_from(FORMS))(X), y, weights


@st.composite
def kernel_models(draw, Model):
    choices = {
        "kernel": st.sampled_from(KERNELS),
        "degree": st.integers(1, 3),
        "coef0": st.sampled_from([0.0, 1.0]),
        "tol": st.sampled_from([1e-3, 1e-2, 1e-5]),
        "shrinking": st.booleans(),
        "cache_size": st.sampled_from([200, 0.1]),
        "C": powers_of_ten(-2, 1),
        "nu": st.sampled_from([0.5, 0.05, 0.9]),
        "epsilon": st.sampled_from([0.1, 0.0, 1.0]),
        "decision_function_shape": st.just("ovo"),
    }
    return Model(**{name: draw(choices[name]) for name in choices if hasattr(Model(), name)})


# Random rows may well surround the origin; the one-class optimum must be found even so.
@pytest.mark.filterwarnings("ignore:.*surround the origin")
@each(KERNEL_MODELS)
@seeded
@given(data=st.data())
def test_kernel_models_meet_tol(Model, data):
    model = data.draw(kernel_models(Model))
    # The other kernels undo the scale of X through gamma; the linear one turns it into C.
    widest_scale = 2 if model.kernel == "linear" else 30
    X, y, weights = data.draw(training_sets(model, [9, 40, 300, 1100], widest_scale))
    if Model is NuSVC:  # only a strictly positive definite kernel always leaves a margin
        model.set_params(kernel="precomputed", class_weight="balanced")
        X = dense(X) / (np.abs(dense(X)).max() or 1)
        X = X @ X.T + np.eye(len(X))
    model.fit(X, y, weights)
    assert kkt_gap(model, X, y, weights) < model.tol
    error = outputs(model, X).reshape(len(y), -1) - decision_values(model, X, X)
    assert np.abs(error).max() < model.tol / 2


SHARED = {
    "C": powers_of_ten(-3, 2),
    "tol": st.sampled_from([1e-4, 1e-2, 1e-7]),
    "fit_intercept": st.booleans(),
    "intercept_scaling": powers_of_ten(-1, 2),
    "random_state": st.integers(0, 9),
}
EPSILONS = st.sampled_from([0.0, 0.3, 10.0])
LINEAR_MODELS = st.one_of(
    st.builds(LinearSVC, dual=st.booleans(), **SHARED),
    st.builds(LinearSVC, loss=st.just("hinge"), **SHARED),
    st.builds(LinearSVC, penalty=st.just("l1"), **SHARED),
    st.builds(LinearSVC, multi_class=st.just("crammer_singer"), **SHARED),
    st.builds(LinearSVR, epsilon=EPSILONS, **SHARED),
    st.builds(LinearSVR, epsilon=EPSILONS, loss=st.just("squared_epsilon_insensitive"), **SHARED),
)


@settings(seeded, max_examples=120)
@given(model=LINEAR_MODELS, data=st.data())
def test_linear_models_meet_tol(model, data):
    X, y, weights = data.draw(training_sets(model, [9, 30, 70], widest_scale=2))
    assert linear_gap(model.fit(X, y, weights), X, y, weights) < model.tol + 1e-8

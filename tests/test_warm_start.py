"""A warm start saves work, and never changes where a fit ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_gap, linear_gap, outputs
from samples import KERNEL_MODELS, MODELS, blobs, cases, each, problem, sparse_blobs, uneven_weights
from sklearn.base import clone

from fastsmo import SVC, LinearSVC, LinearSVR, NuSVC

LINEAR_VARIANTS = {
    "hinge": LinearSVC(loss="hinge"),
    "descent": LinearSVC(dual=True),
    "L1": LinearSVC(penalty="l1"),
    "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
    "squared tube": LinearSVR(loss="squared_epsilon_insensitive"),
}
every_model = cases("model", {Model.__name__: Model() for Model in MODELS} | LINEAR_VARIANTS)


def warm(model):
    return clone(model).set_params(warm_start=True)


def assert_optimal(model, *data):
    assert (kkt_gap if hasattr(model, "kernel") else linear_gap)(model, *data) < model.tol


def scale_strength(model, factor):
    name = "C" if hasattr(model, "C") else "nu"
    return model.set_params(**{name: getattr(model, name) * factor})


@every_model
@cases("shape", {"two": {}, "three": {"k": 3}, "wide": {"d": 3000, "make": sparse_blobs}})
def test_refitting_takes_fewer_iterations(model, shape):
    X, y = problem(model, **shape)
    model = warm(model).fit(X, y)
    cold = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold
    assert_optimal(model, X, y)


@each(KERNEL_MODELS)
def test_a_nearby_strength_takes_fewer_iterations(Model):
    X, y = problem(Model, 1100)
    model = scale_strength(Model(warm_start=True).fit(X, y), 1.01)
    assert np.sum(model.fit(X, y).n_iter_) < np.sum(clone(model).fit(X, y).n_iter_)
    assert_optimal(model, X, y)


@every_model
def test_a_path_of_strengths(model):
    X, y = problem(model, 90, k=3)
    model = warm(model)
    for factor in (1, 1.8, 0.4, 1.5):
        assert_optimal(scale_strength(model, factor).fit(X, y), X, y)


@every_model
@cases(
    "shape",
    {"rows": {"seed": 1}, "length": {"n": 70}, "columns": {"d": 6}, "classes": {"k": 2}},
)
def test_other_data_may_follow(model, shape):
    model = warm(model).fit(*problem(model, 90, k=3))
    X, y = problem(model, **{"n": 90, "k": 3} | shape)
    data = X[::-1], y[::-1], uneven_weights(len(y))
    assert_optimal(model.fit(*data), *data)


@each([SVC, LinearSVC])
def test_a_class_may_lose_and_regain_its_weight(Model):
    X, y = blobs(k=3)
    model = Model(warm_start=True).fit(X, y)
    assert 1 not in model.fit(X, y, y != 1).predict(X)
    assert_optimal(model.fit(X, y), X, y)


@each([SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("lost", range(4))
@pytest.mark.parametrize("n", [120, 1600])
def test_a_class_without_weight_leaves_nothing_behind(Model, kernel, lost, n):
    X, y = blobs(n, k=4)
    cold = Model(kernel=kernel, tol=1e-8, decision_function_shape="ovo")
    model = warm(cold).fit(X, y).fit(X, y, y != lost)
    cold.fit(X, y, y != lost)
    assert_allclose(model.decision_function(X), cold.decision_function(X), atol=1e-5)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("change", [{"kernel": "poly", "coef0": 1}, {"gamma": 2.0}], ids=str)
def test_the_kernel_may_change(Model, change):
    X, y = problem(Model)
    assert_optimal(Model(warm_start=True).fit(X, y).set_params(**change).fit(X, y), X, y)


@every_model
def test_without_it_the_last_fit_leaves_no_trace(model):
    X, y = problem(model)
    refitted = clone(model).fit(*problem(model, seed=1)).fit(X, y)
    assert_array_equal(outputs(refitted, X), outputs(clone(model).fit(X, y), X))


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}])
def test_a_linear_optimum_is_kept_as_it_is(options):
    X, y = blobs(400, 4, 3)
    model = LinearSVC(C=10, warm_start=True, **options).fit(X, y)
    before = model.decision_function(X)
    assert model.fit(X, y).n_iter_ == 0
    assert_allclose(model.decision_function(X), before, atol=1e-12)

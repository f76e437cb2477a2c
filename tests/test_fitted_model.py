"""A fitted kernel model is packed once, and scales to many classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import decision_values, kkt_gap
from samples import allow_probability, blobs, each
from test_memory import MIB, traced

from fastsmo import SVC, NuSVC


def faces(k, per_class, d):
    random, y = np.random.default_rng(0), np.tile(np.arange(k), per_class)
    return random.standard_normal((k, d))[y] + random.standard_normal((len(y), d)), y


def test_it_is_packed_once_and_again_when_an_attribute_is_replaced():
    X, y = blobs()
    model = SVC().fit(X, y)
    before, packed = model.decision_function(X), model._model()
    model._intercept_ += 1
    assert_allclose(model.decision_function(X), before - 1)
    assert model._model() is packed
    model.support_vectors_ = model.support_vectors_ + 1
    assert_allclose(model.decision_function(X + 1), before - 1)


def test_an_edit_in_place_takes_effect_or_raises():
    X, y = blobs()
    model = SVC().fit(X, y)
    model.support_vectors_ += 1
    assert_allclose(model.decision_function(X + 1), SVC().fit(X, y).decision_function(X))
    for array in (model.support_vectors_, model._dual_coef_):
        with pytest.raises(ValueError, match="read-only"):
            array += 1


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_keep_to_the_documented_memory(kernel):
    X, y = faces(500, 3, 512)
    model = SVC(kernel=kernel, cache_size=20)
    kept, peak = traced(lambda: model.fit(X, y))
    assert peak - kept < 20 * MIB + 2 * X.nbytes + 3 * 8 * 500 * len(y)
    assert traced(lambda: model.predict(X[:1]))[1] < 2 * X.nbytes + 3 * 8 * 500 * len(y)


@allow_probability
@each([SVC, NuSVC])
@pytest.mark.parametrize("d", [8, 100])
def test_a_matrix_that_is_stored_a_page_at_a_time(Model, d):
    X, y = faces(40, 30, d)
    params = {"probability": True, "random_state": 0, "decision_function_shape": "ovo"}
    paged, whole = (Model(cache_size=mib, **params).fit(X, y) for mib in (1, 200))
    assert kkt_gap(paged, X, y) < paged.tol
    assert_allclose(paged.predict_proba(X[:40]), whole.predict_proba(X[:40]), atol=2e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_labels_are_the_winners_of_all_the_float64_votes(kernel):
    X, y = faces(60, 6, 5)
    model, queries = SVC(kernel=kernel).fit(X, y), 1.5 * faces(60, 9, 5)[0]
    first, second = np.triu_indices(60, 1)
    winners = np.where(decision_values(model, queries, X) > 0, first, second)
    want = [np.bincount(row).argmax() for row in winners]
    assert_array_equal(model.predict(queries), want)

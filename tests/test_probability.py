"""`probability=True`: Platt sigmoids on stratified folds, coupled across pairs."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from samples import KERNEL_CLASSIFIERS, allow_probability, blobs, each, sparse_blobs
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from fastsmo import SVC, NuSVC

pytestmark = allow_probability


def calibrated(Model=SVC, **params):
    return Model(probability=True, random_state=0, **params)


@each(KERNEL_CLASSIFIERS)
@pytest.mark.parametrize(("n", "k"), [(300, 2), (300, 4), (1600, 2)])
def test_probabilities_are_as_good_as_scikit_learns(Model, n, k):
    X, y = blobs(n, k=k)
    queries, truth = blobs(1000, k=k, seed=1)
    model = calibrated(Model).fit(X, y)
    got = model.predict_proba(queries)
    assert_allclose(got.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(queries), np.log(got))
    want = calibrated(getattr(sklearn.svm, Model.__name__)).fit(X, y).predict_proba(queries)
    assert log_loss(truth, got) < 1.05 * log_loss(truth, want)


@each(KERNEL_CLASSIFIERS)
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_calibration_leaves_the_model_as_it_is(Model, make):
    X, y = make(k=3)
    want = Model().fit(X, y).decision_function(X)
    assert_array_equal(calibrated(Model).fit(X, y).decision_function(X), want)


def test_two_classes_follow_the_sigmoid_exactly():
    X, y = blobs()
    model = calibrated().fit(X, y)
    want = expit(-(model.probA_ * -model.decision_function(X) + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], want)


@each(KERNEL_CLASSIFIERS)
@pytest.mark.parametrize(("n", "sep"), [(2, 3), (3, 3), (6, 3), (30, 0)])
def test_the_ranking_is_never_reversed(Model, n, sep):
    for seed in range(10):
        X, y = blobs(n, sep=sep, seed=seed)
        model = calibrated(Model).fit(X, y)
        ranked = model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]
        assert (np.diff(ranked) >= 0).all()
        assert ranked[-1] > ranked[0]


@pytest.mark.parametrize("model", [calibrated(), calibrated(NuSVC, nu=0.06)], ids=repr)
def test_a_class_may_have_one_row(model):
    X, y = blobs(61, sep=6)
    X[-1], y[-1] = 10, 2
    probabilities = model.fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities[:-1].argmax(axis=1), y[:-1])
    assert probabilities[:, 2].argmax() == 60


@pytest.mark.parametrize("k", [3, 4])
def test_a_class_without_weight_has_no_probability(k):
    X, y = blobs(k=k)
    got = calibrated().fit(X, y, y != 1).predict_proba(X)
    want = calibrated().fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(got, np.insert(want, 1, 0, axis=1), atol=1e-3)


def test_sample_weights_move_the_prior():
    X, y = blobs(300, sep=0)
    probabilities = calibrated().fit(X, y, 1 + 3 * y).predict_proba(X)
    assert probabilities[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_random_state_decides_the_folds():
    X, y = blobs()
    first, again, other = (
        SVC(probability=True, random_state=seed).fit(X, y).predict_proba(X) for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


def test_probabilities_must_be_asked_for_before_fitting():
    X, y = blobs()
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "predict_log_proba")
    assert model.probA_.shape == model.probB_.shape == (0,)
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("probability", [True, False])
def test_scikit_learns_deprecation_is_passed_on(probability):
    with pytest.warns(FutureWarning, match="CalibratedClassifierCV") as caught:
        SVC(probability=probability).fit(*blobs())
    assert caught[0].filename == __file__

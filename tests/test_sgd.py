import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, cases, sparse_blobs, uneven_weights
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsmo import SGDSVC, SVC

forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array, np.float32])


def textbook(X, signs, weights, alpha, rate, passes):
    """Every iterate of the plain loop, the intercept last."""
    w, b, history = np.zeros(X.shape[1]), 0.0, []
    for _ in range(passes):
        for x, sign, weight in zip(X, signs, weights, strict=True):
            if weight:
                pull = weight * sign * (sign * (w @ x + b) < 1)
                w, b = w - rate * (alpha * w - pull * x), b + rate * pull
                history.append([*w, b])
    return np.array(history)


@forms
@pytest.mark.parametrize("k", [2, 3, 11])
@pytest.mark.parametrize("average", [False, True])
def test_a_constant_rate_follows_the_textbook(form, k, average):
    X, y = blobs(220, 11, k)
    X = np.float64(np.float32(X * (X > -0.5)))
    weights = uneven_weights(220)
    options = {"alpha": 0.5, "learning_rate": 0.05, "shuffle": False, "max_iter": 3, "tol": None}
    model = SGDSVC(average=average, **options).fit(form(X), y, weights)
    for c, coef, intercept in zip(range(k == 2, k), model.coef_, model.intercept_, strict=True):
        history = textbook(X, np.where(y == c, 1, -1), weights, 0.5, 0.05, 3)
        counts = np.arange(1.0, len(history) + 1) ** 3
        expected = np.average(history, axis=0, weights=counts) if average else history[-1]
        assert_allclose([*coef, intercept], expected, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-2, 1, 1e2])
def test_the_automatic_schedule_gets_near_the_optimum(unit):
    X, y = blobs(20_000, 10)
    X, alpha = (X + 0.5) * unit, 1e-3 * unit**2

    def objective(model):
        slack = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
        return slack.mean() + alpha / 2 * np.sum(model.coef_**2)

    optimum = objective(SVC(kernel="linear", C=1 / (alpha * len(y))).fit(X, y))
    assert objective(SGDSVC(alpha=alpha).fit(X, y)) < 1.01 * optimum


def test_batches_in_order_equal_one_pass():
    X, y = blobs(300, k=3)
    options = {"learning_rate": 0.01, "shuffle": False, "max_iter": 1, "tol": None}
    model = SGDSVC(**options)
    for rows in np.split(np.arange(300), [1, 40, 41]):  # the short ones lack classes
        model.partial_fit(X[rows], y[rows], classes=[2, 1, 0])
    assert_allclose(model.coef_, SGDSVC(**options).fit(X, y).coef_, atol=1e-12)
    assert model.t_ == 300


def test_a_pickled_model_resumes_its_stream_at_a_constant_size():
    X, y = sparse_blobs(200, k=3)
    model = SGDSVC().partial_fit(X, y, classes=[0, 1, 2])
    saved = pickle.dumps(model)
    resumed = pickle.loads(saved)
    for _ in range(20):
        model.partial_fit(X, y)
        resumed.partial_fit(X, y)
    assert len(pickle.dumps(model)) < len(saved) + 200
    assert_array_equal(resumed.coef_, model.coef_)


@cases(
    "batch",
    {
        "NaN": (np.full((2, 4), np.nan), [0, 1], {}),
        "overflow": (np.full((2, 4), 1e200), [0, 1], {}),
        "width": (np.ones((2, 5)), [0, 1], {}),
        "length": (np.ones((2, 4)), [0], {}),
        "new label": (np.ones((2, 4)), [0, 7], {}),
        "other classes": (np.ones((2, 4)), [0, 1], {"classes": [0, 1, 2]}),
        "weight": (np.ones((2, 4)), [0, 1], {"sample_weight": [1, np.nan]}),
    },
)
def test_a_bad_batch_leaves_the_model_as_it_was(batch):
    model = SGDSVC().partial_fit(*blobs(), classes=[0, 1])
    before = pickle.dumps(model)
    with pytest.raises(ValueError):
        model.partial_fit(*batch[:2], **batch[2])
    assert pickle.dumps(model) == before


def test_the_first_batch_needs_the_classes():
    model = SGDSVC()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(*blobs())
    assert not hasattr(model, "n_features_in_")


def test_a_diverging_rate_is_an_error():
    with pytest.raises(ValueError, match="lower learning_rate"):
        SGDSVC(alpha=1.0, learning_rate=1e3).fit(*blobs(1000))


def test_threads_change_nothing():
    X, y = blobs(3000, 40, 12)
    assert_array_equal(*(SGDSVC(n_jobs=n).fit(X, y).coef_ for n in (1, 2)))


def test_class_weights_act_as_sample_weights():
    X, y = blobs()
    by_class = SGDSVC(class_weight={0: 1, 1: 3}).fit(X, y)
    assert_array_equal(by_class.coef_, SGDSVC().fit(X, y, 1 + 2 * y).coef_)


@parametrize_with_checks(
    [SGDSVC()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "a weight is one long step, not several"
        for form in ("dense", "sparse")
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_one_huge_row_does_not_freeze_the_steps():
    X, y = blobs(5000)
    spoiled = X.copy()
    spoiled[0, 1] = 1e6
    assert SGDSVC().fit(spoiled, y).score(X, y) > SGDSVC().fit(X, y).score(X, y) - 0.01


def test_a_stream_goes_on_from_assigned_weights():
    X, y = blobs()
    model = SGDSVC(learning_rate=1e-9).partial_fit(X, y, classes=[0, 1])
    model.coef_, model.intercept_ = np.full((1, 4), 2.0), np.array([3.0])
    model.partial_fit(X, y)
    assert_allclose([*model.coef_[0], *model.intercept_], [2, 2, 2, 2, 3], atol=1e-6)

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.make_pickles import FOLDER
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, cases, sparse_blobs, uneven_weights
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC as Reference
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsmo import SGDSVC, SVC
from fastsmo._solvers.sgd import passes, stochastic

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


def rare_class(n=4000, d=10, share=0.005):
    random = np.random.default_rng(0)
    y = (random.random(n) < share) * 1
    return random.standard_normal((n, d)) + 0.7 * y[:, None], y


def balanced(X, y):
    return X, y, (len(y) / (2 * np.bincount(y)))[y]


def objective_of(model, X, y, weights, alpha=1e-4):
    slack = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
    return np.mean(weights * slack) + alpha / 2 * np.sum(np.square(model.coef_))


def optimum_of(X, y, weights, alpha=1e-4):
    exact = SVC(kernel="linear", C=1 / (alpha * len(y)), tol=1e-5).fit(X, y, weights)
    return objective_of(exact, X, y, weights, alpha)


@cases(
    "data",
    {
        "rare": (*rare_class(), np.ones(4000)),
        "rare, balanced": balanced(*rare_class()),
        "rare, separable": balanced(*rare_class(d=60)),
        "rare, off centre": balanced(rare_class()[0] + 30, rare_class()[1]),
        "heavy tails": (*blobs(2000), np.random.default_rng(0).lognormal(0, 3, 2000)),
        "one heavy row": (*blobs(2000), np.r_[1e5, np.ones(1999)]),
        "tiny weights": (*blobs(2000), 1e-7 * (1 + np.arange(2000) % 5)),
        "uneven columns": (blobs(500)[0] * [1e-2, 1, 1, 1e2], blobs(500)[1], np.ones(500)),
    },
)
@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"average": False}], ids=str)
def test_a_fit_ends_within_its_bound(data, options):
    model = SGDSVC(**options).fit(*data)
    assert objective_of(model, *data) <= (1 + model.tol**0.5) * optimum_of(*data)


def test_steps_alone_solve_a_large_problem_with_a_rare_class(monkeypatch):
    monkeypatch.delattr(passes, "_finish")
    data = balanced(*rare_class(20_000))
    model = SGDSVC(alpha=1e-2).fit(*data)
    assert objective_of(model, *data, 1e-2) < 1.02 * optimum_of(*data, 1e-2)


def test_no_bound_exceeds_the_optimum(monkeypatch):
    bounds, real = [], passes.lower_bounds
    monkeypatch.setattr(passes, "lower_bounds", lambda *a: bounds.append(real(*a)) or real(*a))
    data = balanced(*rare_class(500, share=0.05))
    SGDSVC(alpha=1e-2, tol=1e-6).fit(*data)
    exact = Reference(kernel="linear", C=0.2, tol=1e-7).fit(*data)
    assert 0.999 < np.max(bounds) / objective_of(exact, *data, 1e-2) <= 1


def test_a_fit_that_is_cut_short_says_how_far_it_may_be():
    with pytest.warns(ConvergenceWarning, match="far from the optimum.*max_iter=3"):
        SGDSVC(max_iter=3).fit(*balanced(*rare_class(d=60)))


@pytest.mark.parametrize("size", [50, 2000])
def test_a_stream_with_a_rare_class_gets_near_the_optimum(size):
    X, y, weights = data = balanced(*rare_class(20_000))
    model = SGDSVC(alpha=1e-2)
    for rows in np.tile(np.arange(len(y)), 5).reshape(-1, size):
        model.partial_fit(X[rows], y[rows], [0, 1], weights[rows])
    assert objective_of(model, *data, 1e-2) < 1.1 * optimum_of(*data, 1e-2)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_without_weight_is_never_predicted(streaming, by_class):
    X, y = blobs(300, k=4)
    model, weights = (SGDSVC(class_weight={2: 0}), None) if by_class else (SGDSVC(), y != 2)
    if streaming:
        model.partial_fit(X, y, range(4), weights).partial_fit(X, y, None, weights)
    else:
        model.fit(X, y, weights)
    far = 1e6 * np.random.default_rng(0).standard_normal((1000, 4))
    assert set(model.predict(np.vstack([X, far]))) == {0, 1, 3}


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("late", [0, 1])
def test_a_class_is_predicted_once_it_has_come(k, late):
    X, y = blobs(300, k=k, sep=6)
    model = SGDSVC().partial_fit(X[y != late], y[y != late], range(k))
    assert late not in model.predict(np.vstack([1e3 * X, -1e3 * X]))
    assert model.partial_fit(X, y).score(X, y) > 0.9


def wide_batch(n_rows, n_columns=100_000):
    X = sp.random_array((n_rows, n_columns), density=20 / n_columns, format="csr", rng=0)
    return X, np.arange(n_rows) % 12


@cases(
    "case",
    {
        "dense": ({}, blobs(200, k=12)),
        "sparse": ({}, wide_batch(30, 10_000)),
        "every weight is rescaled": ({"alpha": 0.5, "learning_rate": 1.0}, wide_batch(30, 10_000)),
    },
)
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
@pytest.mark.parametrize("average", [False, True])
def test_an_interrupted_batch_leaves_the_model_as_it_was(monkeypatch, case, method, average):
    options, (X, y) = case
    model = SGDSVC(n_jobs=1, warm_start=True, **options).partial_fit(X, y, range(12))
    before = pickle.dumps(model.set_params(average=average))
    real = stochastic.stream_rows

    def interrupted(*args, **kwargs):
        real(*args, **kwargs)
        raise KeyboardInterrupt

    monkeypatch.setattr(stochastic, "stream_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X, y)
    assert pickle.dumps(model) == before


def test_a_small_sparse_batch_does_not_copy_the_weights():
    X, y = wide_batch(12)
    model = SGDSVC().partial_fit(X, y, range(12))
    tracemalloc.start()
    model.partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[1]


def test_a_format_1_pickle_resumes_its_stream():
    model, X, _ = pickle.loads((FOLDER / "format1" / "SGDSVC.pickle").read_bytes())
    steps, labels = model.t_, model.predict(X)
    model.partial_fit(X[:1], labels[:1])
    assert model.t_ == steps + 1
    assert np.mean(model.predict(X) == labels) > 0.9

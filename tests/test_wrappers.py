"""OneVsRestClassifier and MultiOutputRegressor give what scikit-learn's do, with less work."""

import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.multiclass
import sklearn.multioutput
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from samples import allow_probability, blobs, cases, dot_kernel, sparse_blobs, uneven_weights
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsmo import (
    SGDSVC,
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    MultiOutputRegressor,
    NuSVC,
    NuSVR,
    OneVsRestClassifier,
)
from fastsmo._kernels.matrix import KernelMatrix

THEIRS = {
    OneVsRestClassifier: sklearn.multiclass.OneVsRestClassifier,
    MultiOutputRegressor: sklearn.multioutput.MultiOutputRegressor,
}
DATA = {
    "narrow": blobs(150, 4, 4),
    "wide": blobs(150, 300, 4),
    "float32 values": blobs(1100, 60, 4),
    "sparse": sparse_blobs(150, 900, 4, per_row=60),
}


def labels(X, k=5):
    scores = X @ np.random.default_rng(0).standard_normal((X.shape[1], k))
    return (scores > np.quantile(scores, 0.7, axis=0)).astype(int)


def targets(X, k=3):
    return np.tanh(X @ np.random.default_rng(0).standard_normal((X.shape[1], k)) / 4)


def dense(Y):
    return Y.toarray() if sp.issparse(Y) else Y


def assert_as_scikit_learns(ours, X, y, **params):
    theirs = THEIRS[type(ours)](ours.estimator).fit(X, y, **params)
    ours.fit(X, y, **params)
    assert {name for name in vars(ours) if name[0] != "_"} == set(vars(theirs))
    assert list(map(type, ours.estimators_)) == list(map(type, theirs.estimators_))
    for method in ("decision_function", "predict_proba", "predict"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            got, expected = getattr(ours, method)(X), getattr(theirs, method)(X)
            assert (type(got), got.shape, got.dtype) == (
                type(expected),
                expected.shape,
                expected.dtype,
            )
            if got.dtype.kind == "f":
                assert_allclose(got, expected, rtol=2e-3, atol=5e-3)
            else:
                assert np.mean(dense(got) != dense(expected)) < 0.005
    return ours


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # in LabelBinarizer
@parametrize_with_checks(
    [
        *map(OneVsRestClassifier, [SVC(), LinearSVC()]),
        *map(MultiOutputRegressor, [SVR(tol=1e-12), LinearSVR(tol=1e-12, max_iter=10_000)]),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@cases("data", DATA)
@pytest.mark.parametrize(
    "model", [SVC(), NuSVC(nu=0.15), SVC(kernel="linear", tol=1e-5), LinearSVC(tol=1e-8)]
)
def test_classes_and_labels(model, data):
    X, y = data
    y = np.where(y < 2, 0, 2) + labels(X, 1)[:, 0]  # in a line, the inner classes would tie
    for target in (np.array(list("dacb"))[y], y % 2, labels(X), sp.csr_array(labels(X))):
        assert_as_scikit_learns(OneVsRestClassifier(model), X, target)


@cases("data", DATA)
@pytest.mark.parametrize("model", [SVR(), NuSVR(kernel="laplacian"), LinearSVR(tol=1e-8, C=0.1)])
def test_outputs(model, data):
    X, weights = data[0], uneven_weights(len(data[1]))
    assert_as_scikit_learns(MultiOutputRegressor(model), X, targets(X), sample_weight=weights)


@allow_probability
@cases(
    "model",
    {
        "callable": SVC(kernel=dot_kernel),
        "precomputed": SVC(kernel="precomputed"),
        "probability": SVC(probability=True, random_state=0),
        "balanced": SVC(class_weight="balanced"),
        "calibrated": CalibratedClassifierCV(SVC(), ensemble=False),
        "pipeline": make_pipeline(StandardScaler(), SVC()),
        "stochastic": SGDSVC(),
        "regressor": SVR(),
        "scikit-learn's": sklearn.svm.SVC(),
    },
)
def test_any_classifier(model):
    X, y = blobs(150, 60, 3)
    is_square = getattr(model, "kernel", None) == "precomputed"
    assert_as_scikit_learns(OneVsRestClassifier(model), X @ X.T if is_square else X, y)


def test_a_wrapped_regressor_and_a_frame():
    X = pd.DataFrame(blobs(100, 60)[0]).add_prefix("x")
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    for inner in (model, SVR(), LinearSVR(tol=1e-8, C=0.1)):
        fitted = assert_as_scikit_learns(MultiOutputRegressor(inner), X, targets(X))
        with pytest.raises(ValueError, match="feature names should match"):
            fitted.predict(X[X.columns[::-1]])


@pytest.mark.parametrize("model", [SVC(), LinearSVC(tol=1e-8)])
def test_labels_that_never_change(model):
    X, _ = blobs()
    Y = np.column_stack([labels(X, 2), np.zeros(120, int), np.ones(120, int)])
    with pytest.warns(UserWarning, match="Label (not 2|3) is present in all"):
        fitted = assert_as_scikit_learns(OneVsRestClassifier(model), X, Y)
    assert_array_equal(fitted.predict(X)[:, 2:], Y[:, 2:])


@pytest.mark.parametrize("model", [SVC(), LinearSVC(tol=1e-8)])
def test_weights_are_routed(model):
    (X, y), weights = blobs(k=3), uneven_weights(120)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        OneVsRestClassifier(model).fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        model = clone(model).set_fit_request(sample_weight=True)
        assert_as_scikit_learns(OneVsRestClassifier(model), X, y, sample_weight=weights)


def test_a_subclass_is_fitted_by_its_own_fit():
    class Doubled(SVR):
        def fit(self, X, y):
            return super().fit(X, 2 * np.asarray(y) + X[:, 0])

    X, _ = blobs()
    assert_as_scikit_learns(MultiOutputRegressor(Doubled()), X, targets(X))


def test_the_kernel_is_computed_once_to_fit_and_once_to_predict(monkeypatch):
    X, y = blobs(200, 100, 5)
    calls, stored = [], KernelMatrix.stored
    monkeypatch.setattr(KernelMatrix, "stored", lambda *args: calls.append(0) or stored(*args))
    fitted = OneVsRestClassifier(SVC()).fit(X, y)
    assert len(calls) == 1
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        together = model.decision_function(X)
        assert not any("_float64" in vars(one._model()) for one in model.estimators_)
        assert_allclose(
            together.T, [one.decision_function(X) for one in model.estimators_], 0, 1e-12
        )

    def counted(A, B):
        calls.append(0)
        return A @ B.T

    OneVsRestClassifier(SVC(kernel=counted)).fit(X, y).predict(X)
    assert len(calls) == 3


def test_the_estimators_are_ordinary_and_may_be_replaced():
    X, y = blobs(200, 100, 3)
    fitted = OneVsRestClassifier(SVC(gamma=0.01)).fit(X, y)
    first, plain = fitted.estimators_[0], SVC(gamma=0.01).fit(X, y == 0)
    assert set(vars(first)) == set(vars(plain))
    assert_array_equal(first.support_vectors_, X[first.support_])
    fitted.estimators_[1] = other = SVC(gamma=0.01).fit(-X, y == 1)  # the same numbers, other rows
    assert_allclose(fitted.decision_function(X)[:, 1], other.decision_function(X))


def test_results_do_not_depend_on_the_threads():
    X, y = blobs(1200, 60, 4)
    one, many = (OneVsRestClassifier(SVC(), n_jobs=n).fit(X, y) for n in (1, 8))
    assert_array_equal(one.decision_function(X), many.decision_function(X))


def test_pickles_name_public_classes():
    X, y = blobs(k=3)
    for model in OneVsRestClassifier(SVC()).fit(X, y), MultiOutputRegressor(SVR()).fit(X, X):
        expected, data = model.predict(X), pickle.dumps(model)
        assert b"fastsmo._" not in data
        assert_array_equal(pickle.loads(data).predict(X), expected)


def test_bad_input_names_its_cause():
    X, y = blobs(100, 60, 3)
    with pytest.raises(ValueError, match="'C' parameter"):
        OneVsRestClassifier(SVC(C=-1)).fit(X, y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        OneVsRestClassifier(SVC()).fit(X, y[1:])
    with pytest.raises(ValueError, match="Input X contains NaN"):
        OneVsRestClassifier(SVC()).fit(X, y).predict(X * np.nan)


def test_progress(capsys):
    OneVsRestClassifier(SVC(), verbose=1).fit(*blobs(k=3))
    assert "100% 3/3 fits" in capsys.readouterr().err


def test_ctrl_c_ends_every_fit():
    X, _ = blobs(3000, 8)
    Y = np.random.default_rng(0).integers(2, size=(3000, 2000))
    model, before = OneVsRestClassifier(SVC(C=1e3), n_jobs=3), threading.active_count()
    timer = threading.Timer(1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    timer.join()
    assert threading.active_count() == before
    assert not hasattr(model, "estimators_")


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_labels_are_those_of_the_decision_values_even_on_the_boundary(is_multilabel):
    X, y = blobs(400, 60, 3)
    model = OneVsRestClassifier(SVC(C=10)).fit(X, np.eye(3, dtype=int)[y] if is_multilabel else y)

    def exact(rows):
        scores = model.decision_function(rows)
        return scores > 0 if is_multilabel else scores.argmax(axis=1)

    near, far = X[y == 0][:100].copy(), X[y == 2][:100].copy()
    for _ in range(32):
        middle = (near + far) / 2
        is_near = (exact(middle) == exact(near)).reshape(100, -1).all(axis=1)
        near[is_near], far[~is_near] = middle[is_near], middle[~is_near]
    rows = np.concatenate([near, far, X])
    assert_array_equal(model.predict(rows), exact(rows))
    assert vars(model._packed.model)["_float32"] is not None

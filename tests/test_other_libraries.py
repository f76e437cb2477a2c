"""Libraries that know scikit-learn's SVMs take fastsmo's. See `make check-consumers`."""

import importlib.util
import os

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from processes import in_child, run_python
from samples import MODELS, blobs, each, fitted, problem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsmo
from fastsmo import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM, from_sklearn, to_sklearn


def needs(package):
    is_missing = not (importlib.util.find_spec(package) or os.environ.get("REQUIRE_CONSUMERS"))
    return pytest.mark.skipif(is_missing, reason=f"needs {package}; see make check-consumers")


def imbalanced():
    X, y = blobs(300)
    kept = (y == 0) | (np.arange(300) < 60)
    return X[kept], y[kept]


@needs("imblearn")
def test_svmsmote_finds_the_same_borderline_rows():
    from imblearn.over_sampling import SVMSMOTE

    (X, y), (expected, _) = (
        SVMSMOTE(svm_estimator=Model(tol=1e-8), random_state=0).fit_resample(*imbalanced())
        for Model in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(X, expected)
    assert np.bincount(y).tolist() == [150, 150]


@needs("imblearn")
def test_a_resampling_pipeline_is_converted():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    X, y = imbalanced()
    model = make_pipeline(SMOTE(random_state=0), SVC()).fit(X, y)
    converted = to_sklearn(model)
    assert [type(converted), type(converted[-1])] == [type(model), sklearn.svm.SVC]
    assert_allclose(outputs(from_sklearn(converted), X), outputs(model, X), atol=1e-10)


@needs("imblearn")
@in_child
def test_imbalanced_learns_own_svm_is_patched():
    fastsmo.patch_sklearn()
    from imblearn.over_sampling import SVMSMOTE

    sampler = SVMSMOTE(random_state=0)
    assert np.bincount(sampler.fit_resample(*imbalanced())[1]).tolist() == [150, 150]
    assert type(sampler.svm_estimator_) is SVC


@needs("eli5")
@each(MODELS)
def test_eli5_explains_the_weights_and_a_prediction(Model):
    import eli5

    model, X = fitted(Model, **{} if Model in (LinearSVC, LinearSVR) else {"kernel": "linear"})
    weights = eli5.explain_weights(model).targets[0].feature_weights
    found = {w.feature: w.weight for w in weights.pos + weights.neg}
    assert_allclose([found[f"x{j}"] for j in range(4)], np.ravel(model.coef_))
    score = eli5.explain_prediction(model, X[1]).targets[0].score
    assert score == pytest.approx(outputs(model, X)[1])


@needs("m2cgen")
@each(MODELS)
@pytest.mark.parametrize("k", [2, 3])
def test_m2cgen_writes_code_with_the_same_scores(Model, k):
    import m2cgen

    X, y = problem(Model, 30, k=k)
    model, code = Model().fit(X, y), {}
    exec(m2cgen.export_to_python(to_sklearn(model)), code)
    if hasattr(model, "decision_function_shape"):  # it gives the pairs' values
        model.set_params(decision_function_shape="ovo")
    assert_allclose([code["score"](row) for row in X], outputs(model, X), atol=1e-10)


def brain_images(y):
    """Noise, in which a corner follows y; and a mask."""
    from nibabel import Nifti1Image

    volumes = np.random.default_rng(0).standard_normal((4, 4, 4, len(y)))
    volumes[:2, :2, :2] += 2 * y
    return Nifti1Image(volumes, np.eye(4)), Nifti1Image(np.ones((4, 4, 4), np.int8), np.eye(4))


def check_decoder(estimator, is_regression):
    from nilearn.decoding import Decoder, DecoderRegressor

    y = np.arange(60) % 2
    images, mask = brain_images(y)
    decoder = (DecoderRegressor if is_regression else Decoder)(
        estimator, mask=mask, cv=3, screening_percentile=100, standardize="zscore_sample"
    ).fit(images, y)
    assert decoder.score(images, y) > 0.8
    assert all(len(params["C"]) == 3 for params in decoder.cv_params_.values())


def record_fits(monkeypatch, Model):
    """The C of each fit from now on."""
    tried, publish = [], Model._publish
    monkeypatch.setattr(Model, "_publish", lambda m, *args: tried.append(m.C) or publish(m, *args))
    return tried


@needs("nilearn")
@pytest.mark.filterwarnings("ignore:Use a custom estimator")  # said of any instance
@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC(penalty="l1"), SVR(kernel="linear")], ids=repr
)
def test_nilearns_decoders_tune_c(model, monkeypatch):
    tried = record_fits(monkeypatch, type(model))
    check_decoder(model, isinstance(model, SVR))
    assert len(set(tried)) >= 3


@needs("nilearn")
@pytest.mark.parametrize("name", ["svc", "svc_l1", "svr"])
@in_child
def test_nilearns_own_svms_are_patched(name):
    fastsmo.patch_sklearn()
    tried = record_fits(pytest.MonkeyPatch(), SVR if name == "svr" else LinearSVC)
    check_decoder(name, name == "svr")
    assert len(set(tried)) >= 3


@needs("pyod")
@in_child
def test_pyods_own_svm_is_patched():
    Reference, (X, _) = sklearn.svm.OneClassSVM, blobs()
    fastsmo.patch_sklearn()
    from pyod.models.ocsvm import OCSVM

    detector = OCSVM(tol=1e-8).fit(X)
    assert type(detector.detector_) is OneClassSVM
    expected = Reference(gamma="auto", tol=1e-8).fit(X)
    assert_allclose(detector.decision_scores_, -expected.decision_function(X), atol=1e-5)
    assert_array_equal(detector.support_, expected.support_)
    converted = to_sklearn(detector)
    assert type(converted.detector_) is Reference
    assert_allclose(converted.decision_function(X), detector.decision_function(X), atol=1e-10)


@needs("mlflow")
@each([SVC, SVR, LinearSVC, OneClassSVM])
def test_mlflow_saves_a_model_that_loads_without_fastsmo(Model, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn

    X, y = problem(Model, k=3)
    model = make_pipeline(StandardScaler(), Model()).fit(X, y)
    mlflow.sklearn.save_model(to_sklearn(model), "model", pip_requirements=["scikit-learn"])
    np.save("X", X * 0.9)
    program = """
import sys
sys.modules["fastsmo"] = None
import mlflow.pyfunc, numpy
numpy.save("y", mlflow.pyfunc.load_model("model").predict(numpy.load("X.npy")))
"""
    run_python("-c", program)
    assert_allclose(np.load("y.npy"), model.predict(X * 0.9), atol=1e-10)

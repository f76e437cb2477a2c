"""scikit-learn's own checks and tests, and the signatures that make fastsmo a drop-in."""

import inspect
import re

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose
from processes import TESTS, run_python
from samples import MODELS, blobs, each
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsmo
from fastsmo import SVC, NuSVC


def expected_failures(estimator):
    if not isinstance(estimator, NuSVC):
        return {}
    return {"check_class_weight_classifiers": "its weights make nu infeasible"}


@parametrize_with_checks([Model() for Model in MODELS], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:  # these compare at 1e-7
        estimator = sklearn.clone(estimator).set_params(tol=1e-12)
        if isinstance(estimator, NuSVC):  # their weights make the default infeasible
            estimator.set_params(nu=0.2)
    check(estimator)


def test_scikit_learns_own_svm_tests(tmp_path):
    report = run_python(TESTS / "sklearn_suite.py", cwd=tmp_path)
    assert int(re.search(r"(\d+) passed", report)[1]) > 100


@pytest.mark.parametrize("name", sklearn.svm.__all__)
def test_signature_extends_scikit_learns(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return {p.name: (p.kind, p.default) for p in parameters}

    ours = {k: v for k, v in described(fastsmo).items() if k not in ("n_jobs", "warm_start")}
    assert ours == described(sklearn.svm)


@each(MODELS)
def test_tags_match(Model):
    Reference = getattr(sklearn.svm, Model.__name__)
    assert get_tags(Model()) == get_tags(Reference())
    if hasattr(Model(), "kernel"):
        assert get_tags(Model(kernel="precomputed")) == get_tags(Reference(kernel="precomputed"))


def test_cross_validation_slices_a_precomputed_kernel():
    X, y = blobs()
    got = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y)
    assert_allclose(got, cross_val_score(SVC(kernel="linear"), X, y))


def test_sample_weight_is_routed():
    X, y = blobs()
    weights = np.where(y == 0, 1e-6, 1.0)
    with config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        scores = cross_validate(model, X, y, params={"sample_weight": weights})["test_score"]
    assert_allclose(scores, 0.5)


def test_the_recommended_replacement_for_probability_works():
    X, y = blobs(k=3, sep=4)
    assert CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y).score(X, y) > 0.9

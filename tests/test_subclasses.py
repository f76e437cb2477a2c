"""The estimators are scikit-learn's by class alone, and can stand under its names."""

import inspect
import pickle
import warnings

import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_array_equal
from oracles import outputs
from samples import (
    KERNEL_CLASSIFIERS,
    KERNEL_MODELS,
    MODELS,
    allow_probability,
    blobs,
    each,
    fitted,
    problem,
)
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import _liblinear, _libsvm, _libsvm_sparse
from sklearn.utils import estimator_html_repr, get_tags

import fastsmo
from fastsmo import SVC, LinearSVC

ORIGINALS = {name: getattr(sklearn.svm, name) for name in sklearn.svm.__all__}
METHODS = ["predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples"]

pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed to converge")


class Reached(Exception):
    pass


@pytest.fixture
def no_solvers(monkeypatch):
    def reached(*args, **kwargs):
        raise Reached

    for module in (_libsvm, _libsvm_sparse, _liblinear):
        for name, _ in inspect.getmembers(module, inspect.isroutine):
            if not name.startswith("_"):
                monkeypatch.setattr(module, name, reached)


@pytest.fixture
def patched():
    fastsmo.patch_sklearn()
    yield
    fastsmo.unpatch_sklearn()


@each(MODELS)
def test_each_is_an_instance_of_its_namesake_alone(Model):
    kinds = [M.__name__ for M in MODELS if isinstance(Model(), ORIGINALS[M.__name__])]
    assert kinds == [Model.__name__]


@allow_probability
@each(MODELS)
@pytest.mark.parametrize("form", [lambda X: X, sp.csr_array], ids=["dense", "sparse"])
def test_no_call_reaches_libsvm_or_liblinear(Model, form, no_solvers, tmp_path):
    X, y = problem(Model, k=3)
    X, params = form(X), {"probability": True} if Model in KERNEL_CLASSIFIERS else {}
    with pytest.raises(Reached):
        ORIGINALS[Model.__name__]().fit(X, y)
    model = Model(**params).fit(X, y)
    fastsmo.save_libsvm_model(model, tmp_path / "model")
    for other in [
        model,
        fastsmo.from_sklearn(fastsmo.to_sklearn(model)),
        fastsmo.load_libsvm_model(tmp_path / "model"),
    ]:
        for method in filter(None, (getattr(other, name, None) for name in METHODS)):
            assert len(method(X)) == len(y)
    assert model.score(X, y) > 0 if hasattr(model, "score") else model.fit_predict(X).any()


@each(MODELS)
def test_no_method_or_property_of_sklearn_svm_is_left(Model):
    for name, member in inspect.getmembers_static(Model):
        function = member.fget if isinstance(member, property) else getattr(member, "fn", member)
        if inspect.isfunction(function) and name != "__sklearn_tags__":  # which calls ours
            assert not function.__module__.startswith("sklearn.svm"), name


@each(MODELS)
def test_nothing_of_scikit_learns_hides_anything_of_ours(Model):
    """Its classes come before some of our bases in the method resolution order."""
    ours = [base for base in Model.__mro__ if base.__module__.startswith("fastsmo")]
    for name in {name for base in ours for name in vars(base)} - {"__sklearn_tags__"}:
        owner = next(base for base in Model.__mro__ if name in vars(base))
        assert owner in ours or name in ("__dict__", "__weakref__", "__annotations__"), name


@each(KERNEL_MODELS)
def test_a_private_method_is_absent_and_says_what_to_do(Model):
    model, X = fitted(Model)
    assert not hasattr(model, "_dense_fit")
    with pytest.raises(AttributeError, match=r"no '_decision_function'.*to_sklearn"):
        model._decision_function(X)


def test_a_users_subclass_keeps_its_own_private_methods():
    class Mine(SVC):
        def _compute_kernel(self):
            return "mine"

    assert type("Further", (Mine,), {})()._compute_kernel() == "mine"


def test_scikit_learns_check_of_parameters_goes_by_fastsmos_rules():
    SVC(kernel="laplacian")._validate_params()
    with pytest.raises(ValueError, match="n_jobs"):
        SVC(n_jobs=0)._validate_params()


def test_tags_follow_the_kernel():
    assert get_tags(SVC(kernel="chi2")).input_tags.positive_only
    assert not get_tags(SVC(kernel="laplacian")).input_tags.positive_only


@each(MODELS)
def test_it_has_each_public_attribute_of_a_fitted_namesake(Model):
    X, y = problem(Model)
    model, reference = Model().fit(X, y), ORIGINALS[Model.__name__]().fit(X, y)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        names = [n for n in dir(reference) if n[0] != "_" and hasattr(reference, n)]
        missing = {name for name in names if not hasattr(model, name)}
    # Its kernel models hold placeholders for the parameters of their siblings.
    assert missing <= {"C", "nu", "epsilon", "probability", "class_weight", "random_state"}
    assert not missing & reference.get_params().keys()


@each(MODELS)
def test_a_notebook_shows_it_without_a_warning_or_a_link_to_other_docs(Model):
    with warnings.catch_warnings(action="error"):
        for model in [Model(n_jobs=2), fitted(Model, n_jobs=2)[0]]:
            assert repr(model) == f"{Model.__name__}(n_jobs=2)" and "fit" in dir(model)
            for page in [model._repr_html_(), estimator_html_repr(make_pipeline(model))]:
                assert "n_jobs" in page and "sklearn.svm" not in page
                assert "generated/fastsmo" not in page


@each(KERNEL_CLASSIFIERS)
def test_deprecated_attributes_warn_once_and_are_absent_before_a_fit(Model):
    assert not hasattr(Model(), "probA_") and not hasattr(Model(), "n_support_")
    with pytest.warns(FutureWarning, match="probA_") as caught:
        assert fitted(Model)[0].probA_.size == 0
    assert [warning.filename for warning in caught] == [__file__]


def test_patching_and_unpatching_may_be_repeated(patched):
    fastsmo.patch_sklearn()
    assert all(getattr(sklearn.svm, name) is getattr(fastsmo, name) for name in ORIGINALS)
    for _ in range(2):
        fastsmo.unpatch_sklearn()
        assert {name: getattr(sklearn.svm, name) for name in ORIGINALS} == ORIGINALS


def test_calibrations_default_estimator_is_patched(patched):
    def default():
        return type(CalibratedClassifierCV().fit(*blobs()).calibrated_classifiers_[0].estimator)

    assert default() is LinearSVC
    fastsmo.unpatch_sklearn()
    assert default() is ORIGINALS["LinearSVC"]


@each(MODELS)
def test_scikit_learns_own_models_still_work_while_patched(Model, patched):
    model, X = fitted(Model)
    converted = pickle.loads(pickle.dumps(fastsmo.to_sklearn(model)))
    assert type(converted) is type(clone(converted)) is ORIGINALS[Model.__name__]
    assert_array_equal(
        outputs(fastsmo.from_sklearn(converted), X).round(6), outputs(model, X).round(6)
    )
    assert type(converted.fit(*problem(Model))) is ORIGINALS[Model.__name__]

"""Models go to scikit-learn's classes and back with their predictions, or are refused by name."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from processes import run_python
from samples import (
    KERNEL_CLASSIFIERS,
    KERNEL_MODELS,
    KERNELS,
    LINEAR_MODELS,
    MODELS,
    allow_probability,
    blobs,
    cases,
    dot_kernel,
    each,
    fitted,
    problem,
    sparse_blobs,
    uneven_weights,
    with_int64_indices,
)
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastsmo
from fastsmo import (
    SGDSVC,
    SVC,
    SVR,
    LinearSVC,
    NuSVC,
    PathSearchCV,
    from_sklearn,
    to_sklearn,
)


def sparse32(*args, **kwargs):
    """With the indices that scikit-learn takes."""
    X, y = sparse_blobs(*args, **kwargs)
    return sp.csr_array(X.toarray()), y


each_layout = pytest.mark.parametrize("make", [blobs, sparse32])
PUBLIC = ["support_", "support_vectors_", "dual_coef_", "coef_", "intercept_"]
PUBLIC += ["offset_", "classes_", "class_weight_", "n_iter_", "n_features_in_", "shape_fit_"]


def theirs(Model):
    return getattr(sklearn.svm, Model.__name__)


def assert_same(model, other, X, atol=1e-9):
    assert_allclose(outputs(other, X), outputs(model, X), atol=atol, rtol=1e-9)
    if not isinstance(model, sklearn.svm.OneClassSVM):  # whose free rows score 0, give or take
        predicted, expected = other.predict(X), model.predict(X)
        assert predicted.dtype == expected.dtype
        assert predicted.dtype.kind == "f" or (predicted == expected).all()


def assert_same_attributes(model, other):
    if hasattr(model, "support_"):  # without classes, scikit-learn's sparse fit leaves no count
        counts = model.n_support_ if hasattr(model, "classes_") else [len(model.support_)]
        assert_array_equal(other.n_support_, counts)
    for name in PUBLIC:
        assert hasattr(model, name) == hasattr(other, name), name
        a, b = (getattr(m, name, 0) for m in (model, other))
        assert sp.issparse(a) == sp.issparse(b), name
        assert_allclose(*(x.toarray() if sp.issparse(x) else x for x in (a, b)), atol=1e-10)


def check_both_ways(Model, X, y, **params):
    for source, convert, Target in [
        (Model, to_sklearn, theirs(Model)),
        (theirs(Model), from_sklearn, Model),
    ]:
        model = source(**params).fit(X, y)
        before, converted = pickle.dumps(model), convert(model)
        assert type(converted) is Target and pickle.dumps(model) == before
        assert params.items() <= converted.get_params().items()
        assert_same_attributes(model, converted)
        assert_same(model, converted, X * 0.9)
        assert_same(model, pickle.loads(pickle.dumps(converted)), X * 0.9)
        assert_same(clone(converted).fit(X, y), converted.fit(X, y), X)


@each(KERNEL_MODELS)
@each_layout
@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_models(Model, make, kernel):
    params = {"gamma": 0.02, "coef0": 0.2, "degree": 2} if kernel != "rbf" else {}
    check_both_ways(Model, *problem(Model, 60, k=3, make=make), kernel=kernel, **params)


@each(KERNEL_CLASSIFIERS)
@each_layout
@pytest.mark.parametrize("k", [2, 5])
def test_classifiers(Model, make, k):
    check_both_ways(Model, *make(60, k=k), break_ties=True, class_weight="balanced")
    check_both_ways(Model, *make(60, k=k), decision_function_shape="ovo", kernel="linear")


@each(LINEAR_MODELS)
@each_layout
@pytest.mark.parametrize("k, fit_intercept", [(2, True), (3, True), (3, False)])
def test_linear_models(Model, make, k, fit_intercept):
    X, y = problem(Model, k=k, make=make)
    check_both_ways(Model, X, y, C=0.05, fit_intercept=fit_intercept, random_state=0)


@each(KERNEL_MODELS)
def test_precomputed_and_callable_kernels(Model):
    X, y = problem(Model, 60, k=3)
    check_both_ways(Model, X @ X.T, y, kernel="precomputed")
    check_both_ways(Model, X, y, kernel=dot_kernel)


def test_rows_without_weight_keep_their_columns():
    X, y = blobs(k=3)
    model = SVC(kernel="precomputed").fit(X @ X.T, y, uneven_weights(len(y)))
    assert_same(model, to_sklearn(model), X @ X.T)


@each_layout
def test_no_support_vectors(make):
    check_both_ways(SVR, *problem(SVR, make=make), epsilon=100)


@cases("form", {"float32": np.float32, "int64 indices": with_int64_indices})
def test_forms_that_scikit_learn_does_not_fit(form):
    X, y = blobs(k=3)
    model = SVC().fit(form(X), y)
    assert_same(model, to_sklearn(model), X)


@allow_probability
@each(KERNEL_CLASSIFIERS)
@each_layout
@pytest.mark.parametrize("k", [2, 4])
def test_probabilities(Model, make, k):
    X, y = make(k=k)
    for source, convert in [(Model, to_sklearn), (theirs(Model), from_sklearn)]:
        model = source(probability=True, random_state=0).fit(X, y)
        converted = convert(model)
        assert_array_equal([converted._probA, converted._probB], [model._probA, model._probB])
        # LIBSVM stops merging the pairs' probabilities at a tolerance.
        assert_allclose(converted.predict_proba(X), model.predict_proba(X), atol=0.01)
    assert not hasattr(to_sklearn(Model().fit(X, y)), "predict_proba")


@each([SVC, LinearSVC])
def test_names_of_columns_and_classes(Model):
    X, y = blobs(k=3)
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    model = Model().fit(frame, np.array(["z", "x", "y"])[y])
    for converted in [to_sklearn(model), from_sklearn(to_sklearn(model))]:
        assert_same(model, converted, frame)
        with pytest.raises(ValueError, match="feature names should match"):
            converted.predict(frame[list("dcba")])


@each([SVC, NuSVC, SVR])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("offset", [1e3, 1e6, 1e8])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_far_from_the_origin(Model, kernel, offset, form):
    X, y = problem(Model, k=3)
    model = Model(kernel=kernel, gamma=0.2).fit(X := form(X + offset), y)
    converted = to_sklearn(model)
    assert_same(model, converted, X, atol=1e-5)
    assert_same(model, from_sklearn(converted), X, atol=1e-5)


@each([SVC, SVR])
def test_weights_that_the_dual_coefficients_cannot_carry(Model):
    X, y = problem(Model)
    with pytest.warns(UserWarning):
        model = Model(kernel="linear", C=1e4).fit(X * [1, 1e7, 1, 1], y)
    with pytest.raises(ValueError, match="cannot carry this linear kernel's coef_"):
        to_sklearn(model)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "cosine", "intersection", "tanimoto"])
def test_kernels_that_scikit_learn_lacks(kernel):
    X, y = blobs()
    for model in [SVC(kernel=kernel), make_pipeline(SVR(kernel=kernel)).fit(abs(X), y)]:
        with pytest.raises(ValueError, match=f"no '{kernel}' kernel"):
            to_sklearn(model)


def test_a_class_without_weight():
    X, y = blobs(k=3)
    with pytest.raises(ValueError, match="class 1 had no weight"):
        to_sklearn(SVC().fit(X, y, y != 1))
    with pytest.raises(ValueError, match="a class had no weight"):
        from_sklearn(sklearn.svm.SVC().fit(X, y, y != 1))
    linear = LinearSVC().fit(X, y, y != 1)
    assert_same(linear, to_sklearn(linear), X)


def test_subclasses_and_strangers_are_refused():
    for Base, convert in [(SVC, to_sklearn), (sklearn.svm.SVC, from_sklearn)]:
        with pytest.raises(ValueError, match="cannot express this Mine"):
            convert(make_pipeline(type("Mine", (Base,), {})()))
        for stranger in [Ridge(), "model.pkl", None]:
            with pytest.raises(TypeError, match="is not an SVM"):
                convert(stranger)


HOLDERS = {
    "pipeline": lambda m: make_pipeline(StandardScaler(), make_pipeline(RFE(clone(m)), m)),
    "one-vs-rest": OneVsRestClassifier,
    "bagging": lambda m: BaggingClassifier(m, 2, random_state=0),
    "search": lambda m: GridSearchCV(make_pipeline(m), {"svc": [m, clone(m).set_params(C=2)]}),
    "calibration": lambda m: CalibratedClassifierCV(m, cv=2),
}


@cases("hold", HOLDERS)
def test_models_inside_others(hold):
    X, y = blobs(k=3)
    model = hold(SVC(kernel="linear")).fit(X, y)
    converted = to_sklearn(model)
    back = from_sklearn(converted)
    assert b"fastsmo" not in pickle.dumps(converted)
    assert b"sklearn.svm" not in pickle.dumps(back)
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    for other in (converted, back):
        assert_allclose(getattr(other, method)(X), getattr(model, method)(X), atol=1e-9)


def test_an_object_that_holds_a_class_and_one_model_twice():
    model = SVC()
    Class, first, second = converted = to_sklearn([SVC, model, model])
    assert Class is type(first) is sklearn.svm.SVC and first is second
    assert from_sklearn(converted)[0] is SVC


def test_the_copy_shares_functions_but_no_state():
    X, y = blobs()
    model = make_pipeline(FunctionTransformer(lambda X: 2 * X), StandardScaler(), SVC()).fit(X, y)
    converted = to_sklearn(model)
    assert_same(model, converted, X)
    expected = outputs(converted, X)
    model[1].mean_ += 1
    model[2].intercept_ += 1
    model[2]._intercept_ += 1
    assert_array_equal(outputs(converted, X), expected)


@pytest.mark.parametrize("k", [2, 3])
def test_fastsmos_own_classes(k):
    X, y = blobs(k=k)
    for model, Target in [
        (SGDSVC(), SGDClassifier),
        (PathSearchCV(SVC(), {"C": [0.1, 1]}), sklearn.svm.SVC),
    ]:
        converted = to_sklearn(model.fit(X, y))
        assert type(converted) is Target and b"fastsmo" not in pickle.dumps(converted)
        assert_same(model, converted, X)
    with pytest.raises(ValueError, match="cannot express this PathSearchCV"):
        to_sklearn(clone(model))


@cases(
    "model",
    {
        "labels": fastsmo.OneVsRestClassifier(SVC()),
        "linear labels": fastsmo.OneVsRestClassifier(make_pipeline(StandardScaler(), LinearSVC())),
        "targets": fastsmo.MultiOutputRegressor(SVR()),
        "no SVM": fastsmo.MultiOutputRegressor(Ridge()),
    },
)
def test_fastsmos_wrappers(model):
    X, _ = blobs()
    with config_context(enable_metadata_routing=True):
        model = clone(model).set_score_request(sample_weight=True).fit(X, (X > 0).astype(int))
    converted = to_sklearn(model)
    assert type(converted).__name__ == type(model).__name__
    assert b"fastsmo" not in pickle.dumps(converted)
    assert_same(model, converted, X)


@each(MODELS)
def test_unfitted_models_keep_their_parameters_and_requests(Model):
    with config_context(enable_metadata_routing=True):
        model = Model(tol=0.01).set_fit_request(sample_weight="w")
    converted = to_sklearn(model)
    assert converted.get_params() == theirs(Model)(tol=0.01).get_params()
    assert b"fastsmo" not in pickle.dumps(converted)
    back = from_sklearn(converted)
    assert back.get_params() == model.get_params()
    assert back._metadata_request.fit.requests == {"sample_weight": "w"}


@each(MODELS)
def test_a_converted_model_has_the_state_of_a_fitted_one(Model):
    model, _ = fitted(Model)
    converted = from_sklearn(to_sklearn(model))
    assert converted.__getstate__().keys() == model.__getstate__().keys()
    X, y = problem(Model)
    warm = converted.set_params(warm_start=True, tol=1e-9).fit(X, y)
    assert_allclose(outputs(warm, X), outputs(Model(tol=1e-9).fit(X, y), X), atol=1e-3)


def test_the_pickle_is_served_without_fastsmo(tmp_path):
    jobs = [(to_sklearn(m), X, outputs(m, X)) for m, X in map(fitted, MODELS)]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    program = """
import pickle, sys
sys.modules["fastsmo"] = None
for model, X, expected in pickle.load(open("jobs", "rb")):
    print(abs(getattr(model, "decision_function", model.predict)(X) - expected).max() < 1e-9)
"""
    assert (
        run_python("-W", "error::UserWarning", "-c", program, cwd=tmp_path).split() == ["True"] * 7
    )

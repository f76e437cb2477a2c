"""Exported models, run by onnxruntime, give the models' own labels and scores."""

import importlib
import pickle
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from processes import run_python
from releases import SPARSE_INTERFACES
from samples import (
    KERNEL_MODELS,
    KERNELS,
    MODELS,
    allow_probability,
    blobs,
    cases,
    dot_kernel,
    each,
    problem,
    sparse_blobs,
)
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsmo
from fastsmo import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM, PathSearchCV
from fastsmo._kernels.functions import BUILT_IN

to_onnx = pytest.importorskip("skl2onnx").to_onnx
onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
importlib.import_module("fastsmo.onnx")

ALL = [*MODELS, SGDSVC]
TENSORS = {"zipmap": False}
RAW = {"zipmap": False, "raw_scores": True}


def session_of(model, X, options=None, **arguments):
    exported = to_onnx(model, X[:1], options=options, **arguments)
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), settings)


def run(model, X, options=None, **arguments):
    return session_of(model, X, options, **arguments).run(None, {"X": X})


def assert_reproduced(model, X, atol=1e-9, **arguments):
    # Options go by class, because skl2onnx does not hand `raw_scores` down a pipeline.
    options = dict.fromkeys([SVC, NuSVC, LinearSVC, SGDSVC], RAW)
    *labels, scores = run(model, X, options, **arguments)
    expected = outputs(model, X)
    assert scores.dtype == X.dtype
    assert_allclose(scores[:, -1] if expected.ndim == 1 else scores, expected, atol=atol)
    if labels:  # a row that lies on the boundary may round to either side
        clear = np.abs(expected) > atol if expected.ndim == 1 else slice(None)
        assert_array_equal(labels[0].ravel()[clear], model.predict(X)[clear])


def test_skl2onnx_is_not_imported_unasked():
    assert run_python("-c", "import sys, fastsmo; print('skl2onnx' in sys.modules)") == "False\n"


def test_without_skl2onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    monkeypatch.delitem(sys.modules, "fastsmo.onnx")
    with pytest.raises(ImportError, match=r"fastsmo\[onnx\]"):
        importlib.import_module("fastsmo.onnx")


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("k", [2, 4])
def test_every_kernel(Model, kernel, k):
    X, y = problem(Model, k=k)
    # OneClassSVM separates the rows from the origin, so they must not surround it.
    model = Model(kernel=kernel, gamma=0.01, coef0=0.2, tol=1e-10).fit(X + 1, y)
    assert_reproduced(model, blobs(k=k, seed=1)[0] + 1)


@each([SVC, SVR, OneClassSVM])
@pytest.mark.parametrize("kernel", BUILT_IN)
@cases("width", {"dense": None, "sparse": 30, "wide": 400})
def test_every_kernel_on_rows_that_may_be_empty(Model, kernel, width):
    X, y = sparse_blobs(150, width or 30, k=3)
    X = abs(X).toarray() * (np.arange(150) % 25 > 0)[:, None]
    if not BUILT_IN[kernel].needs_non_negative:
        X[:, 1::2] *= -1
    model = Model(kernel=kernel, gamma=0.05, coef0=0.2, tol=1e-6)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(sp.csr_array(X[:100]) if width else X[:100], y[:100])
    assert_reproduced(model, X[100:])
    assert_reproduced(model, X[100:].astype(np.float32), atol=1e-3)


def test_a_kernel_without_a_graph_is_refused_by_name(monkeypatch):
    monkeypatch.delattr(BUILT_IN["laplacian"], "to_onnx")
    X, y = blobs()
    with pytest.raises(ValueError, match="laplacian kernel cannot be exported"):
        to_onnx(SVC(kernel="laplacian").fit(X, y), X[:1])


@allow_probability
@each(ALL)
@pytest.mark.parametrize("k", [2, 3])
def test_default_options_in_float64(Model, k):
    X, y = problem(Model, k=k)
    plain = Model().fit(X, y)
    for model in (plain, make_pipeline(StandardScaler(), Model()).fit(X, y)):
        assert_allclose(run(model, X)[0].ravel(), model.predict(X))
    if Model in (SVC, NuSVC):
        assert_allclose(run(plain, X)[1][0][0], np.ravel(plain.decision_function(X))[0], 1e-6)


@allow_probability
@cases(
    "model",
    {
        "votes": SVC(),
        "pairs": SVC(decision_function_shape="ovo"),
        "probability": SVC(probability=True),
        "linear": SVC(kernel="linear"),
        "laplacian": SVC(kernel="laplacian"),
    },
)
@cases(
    "data",
    {
        "many classes": blobs(120, 8, k=60),
        "many classes and features": blobs(80, 300, k=40, sep=20),
        "sparse": sparse_blobs(200, 20_000, k=3),
        "sparse, of many classes": sparse_blobs(200, 300, k=20, per_row=30),
    },
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_graph_is_about_the_size_of_its_model(model, data):
    X, y = data
    model, queries = clone(model).fit(X, y), X[:9].toarray() if sp.issparse(X) else X[:9]
    assert to_onnx(model, queries).ByteSize() < 3 * len(pickle.dumps(model))
    assert_reproduced(model, queries)


def test_sparse_weights_stay_small():
    X, y = sparse_blobs(200, 20_000)
    model, queries = LinearSVC(penalty="l1").fit(X, y).sparsify(), X[:9].toarray()
    assert to_onnx(model, queries).ByteSize() < 3 * len(pickle.dumps(model))
    assert_reproduced(model, queries)


@each(ALL)
@pytest.mark.parametrize("k", [2, 3])
def test_in_a_pipeline_in_float32(Model, k):
    model = make_pipeline(StandardScaler(), Model()).fit(*problem(Model, k=k))
    assert_reproduced(model, blobs(k=k, seed=1)[0].astype(np.float32), atol=1e-3)


@each(ALL)
@pytest.mark.parametrize("interface", SPARSE_INTERFACES, ids=str)
def test_fitted_on_sparse_rows(Model, interface):
    X, y = problem(Model, k=3, make=sparse_blobs)
    with config_context(**interface):
        model = Model().fit(X, y)
    assert_reproduced(model, X.toarray(), atol=1e-3)


@cases(
    "model",
    {
        "ovo": SVC(decision_function_shape="ovo", tol=1e-10),
        "weightless class": SVC(class_weight={1: 0}, tol=1e-10),
        "weightless linear class": LinearSVC(class_weight={1: 0}),
        "no support vectors": SVR(epsilon=100),
        "degree 0": SVR(kernel="poly", degree=0),
        "no intercept": LinearSVC(fit_intercept=False),
        "joint": LinearSVC(multi_class="crammer_singer"),
    },
)
def test_special_models(model):
    X, y = blobs(k=4)
    assert_reproduced(model.fit(X, y), X)


def test_sparse_coefficients():
    X, y = blobs(k=3)
    assert_reproduced(LinearSVC(penalty="l1").fit(X, y).sparsify(), X)
    assert_reproduced(SVC(kernel="linear").fit(sp.csr_array(X), y), X)


@each([SVC, SVR])
def test_a_model_from_a_file_takes_wider_input(Model, tmp_path):
    X, y = problem(Model, k=3)
    fastsmo.save_libsvm_model(Model().fit(X[:, :3], y), tmp_path / "model")
    model = fastsmo.load_libsvm_model(tmp_path / "model")
    assert_reproduced(model, X)
    with pytest.raises(ValueError, match="has 2 features"):
        to_onnx(model, X[:1, :2])


def test_tied_votes_go_as_in_predict():
    (X, y), queries = blobs(k=5, sep=0), blobs(500, seed=1)[0]
    plain, broken = (SVC(break_ties=flag, tol=1e-10).fit(X, y) for flag in (False, True))
    assert (plain.predict(queries) != broken.predict(queries)).any()
    assert_reproduced(plain, queries)
    assert_reproduced(broken, queries)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_far_from_the_origin_in_float32(kernel, form):
    X, y = blobs()
    X = np.pad(X + 1e4, [(0, 0), (0, 100)]).astype(np.float32)
    assert_reproduced(SVC(kernel=kernel, gamma=0.2).fit(form(X), y), X, atol=1e-3)


@pytest.mark.parametrize("opset", [12, 15, 18])
@pytest.mark.parametrize("kernel", ["rbf", "chi2"])
def test_older_opsets(opset, kernel):
    X, y = sparse_blobs(k=3)
    for form in (sp.csr_array, sp.csr_array.toarray):
        model = SVC(kernel=kernel, tol=1e-10).fit(form(abs(X)), y)
        assert_reproduced(model, abs(X).toarray(), target_opset=opset)


@each([SVC, LinearSVC])
@cases("names", {"text": ["nö", "yes"], "bool": [False, True], "float": [-1.0, 3.0]})
def test_kinds_of_label(Model, names):
    X, y = blobs()
    model = Model().fit(X, np.take(names, y))
    assert run(model, X.astype(np.float32))[0].tolist() == model.predict(X).tolist()
    assert_array_equal(run(model, X, TENSORS | {"nocl": True})[0], model.decision_function(X) > 0)


@allow_probability
@each([SVC, NuSVC])
@pytest.mark.parametrize(("k", "class_weight"), [(2, None), (5, None), (3, {0: 0}), (4, {2: 0})])
def test_probabilities(Model, k, class_weight):
    X, y = blobs(k=k)
    model = Model(probability=True, class_weight=class_weight, tol=1e-10, random_state=0).fit(X, y)
    assert_allclose(run(model, X, TENSORS)[1], model.predict_proba(X), atol=1e-9)
    by_class = run(model, X.astype(np.float32))[1]
    assert_allclose(
        [[row[c] for c in range(k)] for row in by_class], model.predict_proba(X), atol=1e-4
    )
    assert_reproduced(model, X)


@allow_probability
@pytest.mark.filterwarnings("ignore:.*prob[AB]_:FutureWarning")
@each(MODELS)
@pytest.mark.parametrize("k", [2, 3])
def test_outputs_are_laid_out_as_for_scikit_learn(Model, k):
    X, y = problem(Model, k=k)
    X, Namesake = X.astype(np.float32), getattr(svm, Model.__name__)
    params = {"tol": 1e-6, "max_iter": 10**6}
    ours, theirs = Model(**params).fit(X, y), Namesake(**params).fit(X, y)
    reference = onnxruntime.InferenceSession(to_onnx(theirs, X[:1]).SerializeToString())
    session = session_of(ours, X)
    signatures = [
        [(o.name, o.type, o.shape) for o in s.get_outputs()] for s in (session, reference)
    ]
    assert signatures[0] == signatures[1]
    scores = [s.run(None, {"X": X})[-1] for s in (session, reference)]
    tables = [[[*row.values()] for row in s] if isinstance(s, list) else s for s in scores]
    assert_allclose(*tables, atol=5e-3)


@pytest.mark.parametrize("Search", [PathSearchCV, GridSearchCV])
@each([SVC, LinearSVC, SVR])
def test_searches_export_their_best_model(Search, Model):
    X, y = problem(Model, k=3)
    pipeline = make_pipeline(StandardScaler(), Model())
    assert_reproduced(Search(Model(), {"C": [0.1, 1]}).fit(X, y), X, atol=1e-3)
    search = Search(pipeline, {f"{Model.__name__.lower()}__C": [0.1, 1]}).fit(X, y)
    assert_reproduced(search, X, atol=1e-3)


@each([SVC, LinearSVC, SGDSVC])
@pytest.mark.parametrize("k", [2, 3])
def test_inside_meta_estimators(Model, k):
    X, y = blobs(k=k)
    X = X.astype(np.float32)
    for inner in (Model(), make_pipeline(StandardScaler(), Model())):
        calibrated = CalibratedClassifierCV(inner, ensemble=False).fit(X, y)
        assert_allclose(run(calibrated, X, TENSORS)[1], calibrated.predict_proba(X), atol=1e-3)
    one_vs_rest = OneVsRestClassifier(Model()).fit(X, y)
    if k > 2:  # a row on the margins of two models is an exact tie
        X = X[np.diff(np.sort(one_vs_rest.decision_function(X)))[:, -1] > 1e-6]
    assert_array_equal(run(one_vs_rest, X, RAW)[0], one_vs_rest.predict(X))


def labels_of(kind):
    X, y = blobs(k=3)
    Y, ones = np.column_stack([y == 0, X[:, 1] > 0]).astype(int), np.ones((len(y), 1), int)
    return X, {
        "binary": np.array(["no", "yes"])[y % 2],
        "classes": 10 - y,
        "labels": Y,
        "constants first": np.hstack([0 * ones, ones, Y]),
        "constants last": np.hstack([Y, 0 * ones, ones]),
        "only constants": np.hstack([ones, 0 * ones]),
    }[kind]


@allow_probability
@pytest.mark.filterwarnings("ignore:Label .* is present in all")
@pytest.mark.parametrize(
    "kind", ["binary", "classes", "labels", "constants first", "constants last", "only constants"]
)
@cases(
    "inner",
    {
        "kernel": SVC(),
        "linear": LinearSVC(),
        "probability": SVC(probability=True),
        "pipeline": make_pipeline(StandardScaler(), SVC()),
        "search": GridSearchCV(LinearSVC(), {"C": [0.1, 1]}, cv=2),
    },
)
def test_one_vs_rest_gives_the_labels_of_predict(inner, kind):
    X, y = labels_of(kind)
    model = fastsmo.OneVsRestClassifier(inner).fit(X, y)
    for rows in (X, X.astype(np.float32)):
        assert_array_equal(run(model, rows)[0], model.predict(rows))
    if kind != "only constants":
        scores = run(model, X, RAW)[1]
        assert_allclose(scores[:, 1] if kind == "binary" else scores, outputs(model, X), atol=1e-9)
    if hasattr(inner, "predict_proba"):
        assert_allclose(run(model, X, TENSORS)[1], model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("labels", [(7, 2, 5), (5, 7, 2), (2, 7, 5)])
def test_tied_votes_go_by_the_order_of_a_libsvm_file(labels, tmp_path):
    # The pairs' values are x - 1, -x - 1 and x - 1: beyond 1 or -1, each class gets one vote.
    header = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 3\nrho 1 1 1\n"
    body = "label {} {} {}\nnr_sv 1 1 1\nSV\n1 -1 1:1\n0 1 1:1\n0 0 1:1\n".format(*labels)
    (path := tmp_path / "model").write_text(header + body)
    model, X = fastsmo.load_libsvm_model(path), np.array([[-2.0], [0.0], [2.0]])
    expected = [labels[0], labels[2], labels[0]]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(run(model, X, TENSORS)[0], expected)


@pytest.mark.parametrize("kind", ["binary", "classes", "labels"])
def test_one_vs_rest_over_a_regressor_in_a_pipeline(kind):
    X, y = labels_of(kind)
    model = make_pipeline(StandardScaler(), fastsmo.OneVsRestClassifier(SVR())).fit(X, y)
    assert_array_equal(run(model, X)[0], model.predict(X))


def test_scikit_learn_s_one_vs_rest_is_cut_at_a_half_as_the_manual_warns():
    X, Y = labels_of("labels")
    model, X = OneVsRestClassifier(LinearSVC()).fit(X, Y), X.astype(np.float32)
    assert_array_equal(run(model, X, RAW)[0], model.decision_function(X) > 0.5)


@cases(
    "inner",
    {"kernel": SVR(), "linear": LinearSVR(), "pipeline": make_pipeline(StandardScaler(), SVR())},
)
def test_many_outputs(inner):
    X, y = problem(SVR)
    model = fastsmo.MultiOutputRegressor(inner).fit(X, np.column_stack([y, X[:, 1] ** 2, -y]))
    assert_reproduced(model, X)


def test_wrappers_that_cannot_be_exported():
    X, y = blobs(k=3)
    for inner, message in [
        (svm.SVC(), "fastsmo's models only"),
        (SVC(kernel=dot_kernel), "callable"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_onnx(fastsmo.OneVsRestClassifier(inner).fit(X, y), X[:1])
    with pytest.raises(NotFittedError):
        to_onnx(fastsmo.MultiOutputRegressor(SVR()), X[:1])


def test_bagged_regressors():
    X, y = problem(SVR)
    model = BaggingRegressor(SVR(), 3, random_state=0).fit(X, y)
    assert_reproduced(model, X.astype(np.float32), atol=1e-3)


@each(KERNEL_MODELS)
def test_kernels_that_are_not_built_in_are_refused(Model):
    X, y = blobs()
    X += 1
    for kernel, data, word in [
        ("precomputed", X @ X.T, "precomputed"),
        (dot_kernel, X, "callable"),
    ]:
        with pytest.raises(ValueError, match=f"its kernel is {word}"):
            to_onnx(Model(kernel=kernel).fit(data, y), data[:1])


@each([SVC, SVR, LinearSVC])
def test_unfitted_models_and_wrong_inputs_are_refused(Model):
    X, y = blobs()
    with pytest.raises(NotFittedError):
        to_onnx(Model(), X[:1])
    with pytest.raises(ValueError, match="has 3 features"):
        to_onnx(Model().fit(X, y), X[:1, :3])

"""Model files go both ways between fastsmo and the real programs of LIBSVM and LIBLINEAR."""

import pickle
import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from samples import (
    KERNEL_CLASSIFIERS,
    KERNEL_MODELS,
    KERNELS,
    MODELS,
    allow_probability,
    blobs,
    cases,
    dot_kernel,
    each,
    fitted,
    problem,
    sparse_blobs,
)
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from fastsmo import (
    SGDSVC,
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    load_libsvm_model,
    save_libsvm_model,
    to_sklearn,
)

SVM_TYPES = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]  # by svm-train's -s
LABELS = {
    "+1 -1": [1, -1],
    "rising": [3, 8],
    "falling": [8, 3],
    "five": [7, -2, 30, 0, 4],
}
SOLVERS = {  # by liblinear-train's -s
    1: LinearSVC(dual=True),
    2: LinearSVC(dual=False),
    3: LinearSVC(loss="hinge", dual=True),
    4: LinearSVC(multi_class="crammer_singer"),
    5: LinearSVC(penalty="l1", dual=False),
    11: LinearSVR(loss="squared_epsilon_insensitive", dual=False),
    12: LinearSVR(loss="squared_epsilon_insensitive", dual=True),
    13: LinearSVR(dual=True),
}


class Programs:
    """Runs `svm-*` or `liblinear-*` on the file `path`."""

    def __init__(self, prefix, package, folder):
        if not (shutil.which(f"{prefix}-train") and shutil.which(f"{prefix}-predict")):
            pytest.skip(f"needs {prefix}-train and {prefix}-predict, from Debian's {package}")
        self.prefix, self.folder, self.path = prefix, folder, folder / "model"

    def _run(self, verb, X, y, first, *arguments):
        with open(self.folder / "data", "w") as file:
            for label, row in zip(y.tolist(), X.tolist(), strict=True):
                print(label, *(f"{j}:{v!r}" for j, v in enumerate(row, first) if v), file=file)
        command = [f"{self.prefix}-{verb}", "-q", *map(str, arguments)]
        subprocess.run(command, cwd=self.folder, check=True, timeout=60, capture_output=True)

    def train(self, X, y, *options, first=1):
        self._run("train", X, y, first, *options, "data", "model")
        return self.path

    def predict(self, X, first=1):
        self._run("predict", X, np.zeros(len(X)), first, "data", "model", "out")
        return np.loadtxt(self.folder / "out")

    def predict_proba(self, X):
        self._run("predict", X, np.zeros(len(X)), 1, "-b", 1, "data", "model", "out")
        labels, *rows = (
            line.split()[1:] for line in (self.folder / "out").read_text().splitlines()
        )
        return np.array(rows, float)[:, np.array(labels, int).argsort()]

    def check(self, model, X):
        """The program reads the file as the model, and does so again once that is saved."""
        for _ in range(2):
            assert_allclose(model.predict(X), self.predict(X), atol=1e-9)
            save_libsvm_model(model, self.path)


@pytest.fixture
def svm(tmp_path):
    return Programs("svm", "libsvm-tools", tmp_path)


@pytest.fixture
def liblinear(tmp_path):
    return Programs("liblinear", "liblinear-tools", tmp_path)


def labelled(model, labels=LABELS["five"]):
    """Rows with some zeros, their targets in the order of `labels`, and other rows to predict."""
    X, y = problem(model, 200, k=len(labels), sep=0.7)
    X[::3, 1:3] = 0
    y = np.take(labels, y) if y.dtype.kind == "i" else y
    return X[:100], y[:100], X[100:]


def with_serial_numbers(K):
    return np.column_stack([np.arange(len(K)) + 1, K])


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_svm_trains_files(Model, kernel, svm):
    X, y, queries = labelled(Model)
    options = "-s", SVM_TYPES.index(Model), "-t", KERNELS.index(kernel), "-n", 0.75
    model = load_libsvm_model(svm.train(X, y, *options, "-g", 0.125, "-r", 0.25, "-d", 2))
    assert type(model) is Model and model.kernel == kernel
    svm.check(model, queries)
    svm.check(model, np.column_stack([queries, queries[:, :2]]))


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_svm_predict_reads_ours(Model, kernel, form, svm):
    X, y, queries = labelled(Model)
    model = Model(kernel=kernel, gamma=0.04, coef0=0.25, degree=2)
    model.set_params(**{"nu": 0.95} if "nu" in model.get_params() else {}).fit(form(X), y)
    save_libsvm_model(model, svm.path)
    svm.check(model, queries)


@allow_probability
@each(KERNEL_CLASSIFIERS)
@cases("labels", LABELS)
def test_probabilities(Model, labels, svm):
    X, y, queries = labelled(Model, labels)
    loaded = load_libsvm_model(svm.train(X, y, "-s", SVM_TYPES.index(Model), "-b", 1))
    assert loaded.classes_.tolist() == sorted(labels)
    # LIBSVM prints six digits, and merges three or more classes only to a tolerance.
    atol = 1e-6 if len(labels) == 2 else 2e-3
    assert_allclose(loaded.predict_proba(queries), svm.predict_proba(queries), atol=atol)
    svm.check(loaded, queries)
    for model in [loaded, Model(probability=True, random_state=0).fit(X, y)]:
        save_libsvm_model(model, svm.path)
        assert_allclose(model.predict_proba(queries), svm.predict_proba(queries), atol=atol)


def test_a_regressors_noise_is_passed_over(svm):
    X, y, queries = labelled(SVR)
    assert "probA" in svm.train(X, y, "-s", 3, "-b", 1).read_text()
    svm.check(load_libsvm_model(svm.path), queries)


@cases("labels", LABELS)
def test_a_loaded_model_is_laid_out_as_a_fitted_one(labels, svm):
    X, y, _ = labelled(SVC, labels)
    loaded = load_libsvm_model(svm.train(X, y, "-g", 0.5, "-e", 1e-8))
    model = SVC(gamma=0.5, tol=1e-8).fit(X, y)
    assert_array_equal(loaded.n_support_, model.n_support_)
    assert_allclose(loaded.support_vectors_.toarray(), model.support_vectors_, rtol=1e-7)
    assert_allclose(loaded.dual_coef_.toarray(), model.dual_coef_, atol=1e-4)
    assert_allclose(loaded.intercept_, model.intercept_, atol=1e-4)


def test_tied_votes_go_by_the_files_order(svm):
    X, y, _ = labelled(SVC)
    model = load_libsvm_model(svm.train(X, y))
    queries = np.random.default_rng(0).standard_normal((500, 4))
    votes = model.decision_function(queries).round()
    assert (model.classes_[votes.argmax(axis=1)] != model.predict(queries)).any()
    svm.check(pickle.loads(pickle.dumps(model)), queries)
    with pytest.raises(ValueError, match=r"tied votes.*break_ties=True"):
        to_sklearn(model)
    model.set_params(break_ties=True)
    assert_array_equal(to_sklearn(model).predict(queries), model.predict(queries))
    model.set_params(break_ties=False).fit(X, y)
    assert_array_equal(model.predict(queries), clone(model).fit(X, y).predict(queries))


@each([SVC, SVR, OneClassSVM])
def test_precomputed_kernels(Model, svm):
    X, y, queries = labelled(Model)
    K, rows = X @ X.T, queries @ X.T
    svm.train(with_serial_numbers(K), y, "-s", SVM_TYPES.index(Model), "-t", 4, first=0)
    loaded = load_libsvm_model(svm.path)
    for model in [loaded, loaded, Model(kernel="precomputed").fit(K, y)]:
        if model is not loaded:
            save_libsvm_model(model, svm.path)
        expected = svm.predict(with_serial_numbers(rows + 1e-300), first=0)
        assert_allclose(model.predict(rows), expected, atol=1e-9)
        assert_allclose(loaded.predict(np.hstack([rows, rows])), loaded.predict(rows))
        save_libsvm_model(model, svm.path)


def test_features_that_count_from_zero(svm):
    X, y, queries = labelled(SVC)
    model = load_libsvm_model(svm.train(X, y, first=0))
    assert_array_equal(model.predict(queries), svm.predict(queries, first=0))
    with pytest.raises(ValueError, match=r"line \d+: there is an index 0"):
        load_libsvm_model(svm.path, zero_based=False)
    X[:, 0] = 0
    model = load_libsvm_model(svm.train(X, y, first=0), zero_based=True)
    assert_array_equal(model.predict(queries), svm.predict(queries, first=0))


def test_no_support_vectors(svm):
    X, y, queries = labelled(SVR)
    model = load_libsvm_model(svm.train(X, y, "-s", 3, "-p", 100))
    assert model.n_support_.tolist() == [0]
    svm.check(model, queries)


def test_a_linear_kernel_far_from_the_origin(svm):
    X, y, queries = labelled(SVR)
    model = SVR(kernel="linear").fit(X + 1e7, y)
    save_libsvm_model(model, svm.path)
    assert_allclose(svm.predict(queries + 1e7), model.predict(queries + 1e7), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("bias", [-1, 0, 2.5])
@cases("labels", LABELS)
def test_liblinear_both_ways(solver, bias, labels, liblinear):
    model = clone(SOLVERS[solver]).set_params(fit_intercept=bias > 0)
    model.set_params(intercept_scaling=max(bias, 1))
    X, y, queries = labelled(model, labels)
    queries[0] = 0  # without an intercept, all its scores tie
    loaded = load_libsvm_model(liblinear.train(X, y, "-s", solver, "-B", bias))
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    header = liblinear.path.read_text().split("\n")[0]
    liblinear.check(loaded, queries)
    save_libsvm_model(model.fit(X, y), liblinear.path)
    liblinear.check(model, queries)
    assert liblinear.path.read_text().startswith(header + "\n")
    assert np.shape(loaded.intercept_) == np.shape(model.intercept_)
    assert loaded.coef_.shape == model.coef_.shape


@pytest.mark.parametrize("solver", [2, 4])
def test_two_classes_have_the_scores_of_a_fitted_model(solver, liblinear):
    X, y, _ = labelled(SVC, [3, 8])
    loaded = load_libsvm_model(liblinear.train(X, y, "-s", solver, "-B", 1, "-e", 1e-7))
    model = clone(SOLVERS[solver]).set_params(tol=1e-10).fit(X, y)
    assert_allclose(outputs(loaded, X), outputs(model, X), atol=1e-3)


def test_liblinear_predict_reads_other_linear_models(liblinear):
    X, y, queries = labelled(SVC)
    weightless = LinearSVC(fit_intercept=False).fit(X, y, y != 0)
    for model in [SGDSVC().fit(X, y), LinearSVC().fit(X, y).sparsify(), weightless]:
        save_libsvm_model(model, liblinear.path)
        liblinear.check(model, queries)


def test_logistic_regression_is_refused_by_name(liblinear):
    with pytest.raises(ValueError, match="line 1: solver_type is 'L2R_LR'"):
        load_libsvm_model(liblinear.train(*blobs(), "-s", 0))


# The rest needs neither program.


def reloaded(model, folder, **options):
    save_libsvm_model(model, folder / "model")
    return load_libsvm_model(folder / "model", **options)


@each(MODELS)
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_a_loaded_model_is_like_any_other(Model, make, tmp_path):
    X, y = problem(Model, k=3, make=make)
    X = sp.csr_array(X.toarray()) if sp.issparse(X) else X  # 32-bit indices, for scikit-learn
    model = Model().fit(X, y)
    loaded = reloaded(model, tmp_path, n_features=X.shape[1])
    assert loaded.__getstate__().keys() == model.__getstate__().keys()
    assert (is_classifier(loaded), is_regressor(loaded)) == (
        is_classifier(model),
        is_regressor(model),
    )
    for other in [loaded, pickle.loads(pickle.dumps(loaded)), to_sklearn(loaded)]:
        assert_allclose(outputs(other, X), outputs(model, X), atol=1e-10)
    assert_array_equal(outputs(clone(loaded).fit(X, y), X), outputs(loaded.fit(X, y), X))
    text = (tmp_path / "model").read_text()
    save_libsvm_model(load_libsvm_model(tmp_path / "model"), tmp_path / "model")
    assert (tmp_path / "model").read_text() == text


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_wider_rows_are_as_if_their_new_columns_had_been_empty(kernel, make, tmp_path):
    X, y = make(k=3)
    X = sp.csr_array(X).toarray()
    loaded = reloaded(SVC(kernel=kernel, gamma=0.1).fit(X, y), tmp_path)
    for extra in [3, 0, 500, 3]:
        new = np.random.default_rng(0).random((len(X), extra)) / 10
        model = SVC(kernel=kernel, gamma=0.1).fit(np.hstack([X, 0 * new]), y)
        wide = np.hstack([X, new])
        for form in [np.asarray, sp.csc_matrix, np.ndarray.tolist]:
            assert_allclose(outputs(loaded, form(wide)), outputs(model, wide), atol=5e-3)
        loaded = pickle.loads(pickle.dumps(loaded))
    with pytest.raises(ValueError, match="NaN"):
        loaded.predict(np.hstack([X, new * np.nan]))
    with pytest.raises(ValueError, match=r"X has 2 features.*at least"):
        loaded.predict(X[:, :2])
    with pytest.raises(ValueError, match=f"expecting {X.shape[1]} features"):
        loaded.fit(X, y).predict(wide)


@each([SVC, LinearSVC])
def test_n_features_fixes_the_width(Model, tmp_path):
    model, X = fitted(Model)
    loaded = reloaded(model, tmp_path, n_features=6)
    assert_allclose(outputs(loaded, np.pad(X, [(0, 0), (0, 2)])), outputs(model, X), atol=1e-12)
    with pytest.raises(ValueError, match="expecting 6 features"):
        loaded.predict(np.hstack([X, X]))
    with pytest.raises(ValueError, match=r"line \d+: .* beyond n_features=3"):
        reloaded(model, tmp_path, n_features=3)
    with pytest.raises(ValueError, match="'n_features' parameter"):
        reloaded(model, tmp_path, n_features=0)


@each([SVC, LinearSVC])
@pytest.mark.parametrize("labels", [[-1.0, 2.0], [False, True], np.array([5, 2], object)])
def test_labels_that_are_whole_numbers(Model, labels, tmp_path):
    X, y = blobs()
    model = Model().fit(X, np.take(labels, y).tolist())
    assert_array_equal(reloaded(model, tmp_path).predict(X), model.predict(X))


def test_what_a_file_cannot_hold_is_refused_and_the_file_is_kept(tmp_path):
    (X, y), path = blobs(k=3), tmp_path / "model"
    path.write_text("earlier")
    for model, Error, cause in [
        (SVC().fit(X, y.astype(str)), ValueError, "label '0' is not a 32-bit integer"),
        (LinearSVC().fit(X, y * 2**31), ValueError, "label 2147483648"),
        (SVC(kernel="laplacian").fit(X, y), ValueError, "no 'laplacian' kernel"),
        (SVR(kernel=dot_kernel).fit(X, y), ValueError, "callable"),
        (SVC(break_ties=True).fit(X, y), ValueError, "break_ties"),
        (SVC().fit(X, y, y != 2), ValueError, "class 2 had no weight"),
        (make_pipeline(SVC()).fit(X, y), TypeError, "not a Pipeline"),
        (to_sklearn(SVC().fit(X, y)), TypeError, "from_sklearn"),
        (SVC(), NotFittedError, "not fitted"),
    ]:
        with pytest.raises(Error, match=cause):
            save_libsvm_model(model, path)
    assert path.read_text() == "earlier"

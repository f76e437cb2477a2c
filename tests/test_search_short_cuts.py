"""The short cuts of searches and permutation tests give the scores of ordinary fits."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.model_selection
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, cases, sparse_blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit

from fastsmo import SVC, SVR, NuSVR, OneVsRestClassifier, PathSearchCV, permutation_test_score
from fastsmo._estimators.row_view import RowView
from fastsmo._models.stored import StoredModel

pytestmark = pytest.mark.filterwarnings("ignore:The best")


@pytest.fixture
def fits(monkeypatch):
    """The C of each ordinary fit to a view."""
    seen, train = [], RowView.train
    monkeypatch.setattr(RowView, "train", lambda X, m, *a: (seen.append(m.C), train(X, m, *a)))
    return seen


def assert_as_grid_search(model, grid, X, y, atol=0.0, **options):
    ours, theirs = (
        Search(model, grid, refit=False, return_train_score=True, **options).fit(X, y).cv_results_
        for Search in (PathSearchCV, GridSearchCV)
    )
    for key in theirs:
        if key.startswith("split"):
            assert_allclose(ours[key], theirs[key], rtol=0, atol=atol, err_msg=key)


@pytest.mark.parametrize("k", [2, 3, 6])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 5}], ids=str)
@cases("make", {"narrow": blobs, "wide": lambda n, k: blobs(n, 300, k), "sparse": sparse_blobs})
def test_small_fits_need_no_models(make, class_weight, k, fits):
    X, y = make(100, k=k)
    model = SVC(gamma=0.01, tol=1e-7, class_weight=class_weight)
    grid = {"C": [0.3, 3], "kernel": ["rbf", "linear"]}
    assert_as_grid_search(model, grid, X, y, cv=ShuffleSplit(4, test_size=0.3, random_state=0))
    assert fits == []


@pytest.mark.parametrize("k", [2, 3])
@cases("form", {"numbers": np.asarray, "names": lambda y: pd.Series(y).map("cab".__getitem__)})
def test_permutations_of_uneven_classes(form, k, fits):
    X, y = blobs(53, 300, k)
    y[:9] = 1
    ours, theirs = (
        test(SVC(kernel="linear", tol=1e-9), X, form(y), n_permutations=15, cv=4)
        for test in (permutation_test_score, sklearn.model_selection.permutation_test_score)
    )
    assert_array_equal(np.hstack(ours), np.hstack(theirs))
    assert fits == []


@cases(
    "cv",
    {
        "a class is missing": KFold(3),
        "repeated rows": [(np.r_[0:90:2, 0:40], np.r_[41:90:2])] * 3,
    },
)
def test_unusual_folds_get_ordinary_fits(cv, fits):
    X, y = blobs(90, 4, 3)
    order = y.argsort()
    assert_as_grid_search(SVC(gamma=1, tol=1e-9), {"C": [0.3, 3]}, X[order], y[order], cv=cv)
    assert fits


@cases(
    "model, name",
    {
        "SVR": (SVR(tol=1e-8), "C"),
        "calibrated": (CalibratedClassifierCV(SVC(tol=1e-8), cv=2), "estimator__C"),
        "wrapped": (OneVsRestClassifier(SVC(tol=1e-8)), "estimator__C"),
    },
)
def test_a_path_ends_once_C_binds_nothing(model, name, fits):
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else None
    grid = {name: [0.1, 100, 1000, 1e4]}
    assert_as_grid_search(model, grid, *blobs(60, 300, 3), 1e-5, cv=2, scoring=scoring)
    fits.clear()  # the wrapper fits views under GridSearchCV too
    PathSearchCV(model, grid, cv=2, scoring=scoring, refit=False).fit(*blobs(60, 300, 3))
    assert set(fits) == {0.1, 100}


def test_a_path_goes_on_where_C_still_counts(fits):
    X, y = blobs(60, 300, 3)
    PathSearchCV(NuSVR(), {"C": [100, 1000]}, refit=False).fit(X, y)
    assert set(fits) == {100, 1000}
    search = PathSearchCV(SVR(), {"C": [100, 1000]}, scoring=lambda m, X, y: m.C).fit(X, y)
    assert search.cv_results_["mean_test_score"].tolist() == [100, 1000]
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        search = PathSearchCV(SVR(), {"C": [100, np.nan]}).fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True]


@cases(
    "model, k, scoring",
    {
        "SVR": (SVR(gamma=0.01, tol=1e-8), 3, None),
        "two classes": (SVC(gamma=0.01, tol=1e-8), 2, "f1"),
        "three classes": (SVC(gamma=0.01, tol=1e-8), 3, "f1_macro"),
    },
)
def test_neighbouring_rows_are_looked_up_together(model, k, scoring, monkeypatch):
    calls, method = [], StoredModel._sum_lines
    monkeypatch.setattr(StoredModel, "_sum_lines", lambda *a: calls.append(1) or method(*a))
    assert_as_grid_search(model, {"C": [1]}, *blobs(1200, 60, k), 1e-7, cv=2, scoring=scoring)
    assert calls


@pytest.mark.filterwarnings("ignore:.*is being replaced:DeprecationWarning")
def test_no_sparse_matrix_is_constructed(monkeypatch):
    X, y = sparse_blobs(k=3)
    X = sp.csc_matrix(X)
    for kind in (sp.csc_matrix, sp.coo_matrix):  # scikit-learn's binarizer makes a CSR one
        monkeypatch.setattr(kind, "__init__", lambda *_, **__: pytest.fail("constructed"))
    model = OneVsRestClassifier(SVC()).fit(X, y)
    monkeypatch.setattr(sp.csr_matrix, "__init__", lambda *_, **__: pytest.fail("constructed"))
    model._packed = None  # as after pickling
    model.predict(X)
    search = PathSearchCV(SVC(), {"C": [1]}, scoring=lambda m, X, y: m.score(X, y))
    search.fit(sp.csc_array(X), y)


def test_a_nan_in_the_grid_leaves_the_path_in_order():
    with pytest.warns((FitFailedWarning, UserWarning)):
        assert_as_grid_search(SVR(tol=1e-8), {"C": [1000, np.nan, 0.001]}, *blobs(60, 300), 1e-5)

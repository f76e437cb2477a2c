"""permutation_test_score gives scikit-learn's permutations and results."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn.model_selection
import sklearn.svm
from numpy.testing import assert_allclose
from samples import blobs, cases, uneven_weights
from sklearn import config_context
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline

from fastsmo import SVC, SVR, LinearSVC, OneVsRestClassifier, permutation_test_score
from fastsmo._kernels.matrix import KernelMatrix

THEIRS = sklearn.model_selection.permutation_test_score
X, Y = blobs(60, 300, 2, sep=8)
GROUPS = np.arange(60) // 10


def assert_as_scikit_learns(model, X=X, y=Y, **options):
    ours, theirs = (
        test(model, X, y, n_permutations=6, **options) for test in (permutation_test_score, THEIRS)
    )
    for got, expected in zip(ours, theirs, strict=True):
        assert_allclose(got, expected, atol=1e-4)


def test_the_signature_is_scikit_learns():
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(test).parameters.values()]
        for test in (permutation_test_score, THEIRS)
    )
    assert set(ours) <= set(theirs)
    assert pickle.loads(pickle.dumps(permutation_test_score)) is permutation_test_score


@cases(
    "model",
    {
        "linear": SVC(kernel="linear", tol=1e-7),
        "scale": SVC(tol=1e-7),
        "SVR": SVR(tol=1e-7),
        "LinearSVC": LinearSVC(tol=1e-9),
        "wrapped": OneVsRestClassifier(SVC(tol=1e-7)),
        "selection that looks at y": make_pipeline(SelectKBest(k=5), SVC(tol=1e-7)),
        "scikit-learn's": sklearn.svm.SVC(),
    },
)
def test_results(model):
    assert_as_scikit_learns(model, random_state=3)


def test_a_precomputed_kernel_lists_and_a_scorer():
    model = SVC(kernel="precomputed", tol=1e-7)
    assert_as_scikit_learns(model, X @ X.T, list(Y), scoring="roc_auc")


def test_groups_and_weights():
    params = {"sample_weight": uneven_weights(60)}
    assert_as_scikit_learns(SVC(tol=1e-7), groups=GROUPS, cv=GroupKFold(3), params=params)
    with config_context(enable_metadata_routing=True):
        model = SVR(tol=1e-7).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        assert_as_scikit_learns(model, cv=GroupKFold(3), params=params | {"groups": GROUPS})
        with pytest.raises(ValueError, match="groups"):
            permutation_test_score(model, X, Y, groups=GROUPS)


def test_a_splitter_may_draw_from_the_same_generator():
    found = []
    for test in (permutation_test_score, THEIRS):
        random = np.random.RandomState(0)
        cv = KFold(3, shuffle=True, random_state=random)
        found.append(test(SVR(tol=1e-7), X, Y, cv=cv, random_state=random, n_permutations=4)[1])
    assert_allclose(*found, atol=1e-4)


def test_one_matrix_serves_every_permutation(monkeypatch, capsys):
    calls, stored = [], KernelMatrix.stored
    monkeypatch.setattr(KernelMatrix, "stored", lambda *args: calls.append(0) or stored(*args))
    permutation_test_score(SVC(kernel="linear"), X, Y, n_permutations=9, verbose=1)
    assert len(calls) == 1
    assert "100% 50/50 fits" in capsys.readouterr().err


def test_errors_are_raised():
    with pytest.raises(ValueError, match="'n_permutations' parameter"):
        permutation_test_score(SVC(), X, Y, n_permutations=0)
    with pytest.raises(ValueError, match="'C' parameter"):
        permutation_test_score(SVC(C=-1), X, Y)

"""How one-vs-one values become a class."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal
from samples import KERNEL_CLASSIFIERS, blobs, each

from fastsmo import SVC

QUERIES = blobs(1500, sep=0, seed=1)[0]


@each(KERNEL_CLASSIFIERS)
def test_break_ties_follows_the_scores(Model):
    model = Model(break_ties=True).fit(*blobs(k=4, sep=0))
    assert_array_equal(model.predict(QUERIES), model.decision_function(QUERIES).argmax(axis=1))


@each(KERNEL_CLASSIFIERS)
def test_otherwise_the_first_of_the_tied_classes_wins(Model):
    model = Model().fit(*blobs(k=4, sep=0))
    scores = model.decision_function(QUERIES)
    assert_array_equal(model.predict(QUERIES), scores.round().argmax(axis=1))
    assert (model.predict(QUERIES) != scores.argmax(axis=1)).any(), "there were no ties"


@pytest.mark.parametrize("break_ties", [False, True])
def test_predictions_are_scikit_learns(break_ties):
    ours, theirs = (
        Model(break_ties=break_ties, tol=1e-8).fit(*blobs(k=4, sep=0)).predict(QUERIES)
        for Model in (SVC, sklearn.svm.SVC)
    )
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("k", [2, 3])
def test_a_value_of_zero_votes_for_the_later_class(k):
    model, midpoint = SVC(kernel="precomputed").fit(np.eye(k), np.arange(k)), np.zeros((1, k))
    assert not model.intercept_.any()
    assert model.predict(midpoint) == k - 1
    assert k == 2 or model.decision_function(midpoint).argmax() == k - 1


def test_ties_cannot_be_broken_by_pairwise_values():
    model = SVC(break_ties=True, decision_function_shape="ovo").fit(*blobs(k=3))
    with pytest.raises(ValueError, match="break_ties must be False"):
        model.predict(QUERIES)

"""SciPy 2 warns of each sparse matrix that is constructed, so fastsmo constructs none."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from samples import problem, sparse_blobs
from sklearn.base import clone

from fastsmo import SGDSVC, SVC, SVR, LinearSVC
from fastsmo._data.sparse import as_array, as_matrix

pytestmark = pytest.mark.filterwarnings("ignore:.*is being replaced:DeprecationWarning:test_")


def test_a_recast_matrix_is_an_ordinary_one():
    dense = np.arange(9.0).reshape(3, 3) % 4
    matrix = pickle.loads(pickle.dumps(as_matrix(sp.csr_array(dense))))
    assert type(matrix) is sp.csr_matrix
    assert_array_equal((matrix * matrix).toarray(), dense @ dense)
    assert_array_equal((as_array(matrix) * as_array(matrix)).toarray(), dense * dense)


@pytest.mark.parametrize("form", ["csr_matrix", "csc_matrix", "csr_array"])
@pytest.mark.parametrize(
    "model",
    [SVC(), SVR(kernel="linear"), LinearSVC(multi_class="crammer_singer"), SGDSVC()],
    ids=repr,
)
def test_no_matrix_is_constructed(model, form, monkeypatch):
    X, y = problem(model, k=3, make=sparse_blobs)
    X = getattr(sp, form)(X)
    for kind in (sp.csr_matrix, sp.csc_matrix, sp.coo_matrix):
        monkeypatch.setattr(kind, "__init__", lambda *_, **__: pytest.fail("constructed"))
    model = clone(model).fit(X, y)
    want = model.predict(X)
    if hasattr(model, "sparsify"):
        assert_array_equal(model.sparsify().predict(X), want)
    public = getattr(model, "coef_", getattr(model, "support_vectors_", None))
    assert type(public) is sp.csr_matrix

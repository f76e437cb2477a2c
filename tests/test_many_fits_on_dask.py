"""The wrappers, searches and permutation tests keep Dask rows in step, or refuse them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from samples import blobs, cases
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fastsmo import (
    SVC,
    SVR,
    LinearSVC,
    MultiOutputRegressor,
    OneVsRestClassifier,
    PathSearchCV,
    permutation_test_score,
)

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
X, Y = blobs(90, 3, 3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
TOOLS = {
    "wrapper": OneVsRestClassifier(LinearSVC()).fit,
    "search": PathSearchCV(LinearSVC(), {"C": [1]}).fit,
    "permutations": lambda X, y: permutation_test_score(LinearSVC(), X, y, n_permutations=1),
}


@cases(
    "model, y",
    {
        "classes": (OneVsRestClassifier(SVC()), Y),
        "labels": (OneVsRestClassifier(LinearSVC()), X.mean(axis=0) < X),
        "sparse labels": (OneVsRestClassifier(SVC()), sp.csr_array(1 * (X.mean(axis=0) < X))),
        "search": (OneVsRestClassifier(GridSearchCV(SVC(), {"C": [1]}, cv=2)), Y),
        "outputs": (MultiOutputRegressor(SVR()), X),
    },
)
def test_prediction_is_lazy(model, y):
    model, rows = clone(model).fit(X, y), da.from_array(X, (40, -1))
    for method in filter(lambda name: hasattr(model, name), ["predict", "decision_function"]):
        found = getattr(model, method)(rows).compute(), getattr(model, method)(X)
        assert_allclose(*(one.toarray() if sp.issparse(one) else one for one in found))
    assert model.score(rows, y) == pytest.approx(model.score(X, y))


def test_a_wrapper_fits_a_frame():
    frame, model = dd.from_pandas(FRAME, 2), OneVsRestClassifier(LinearSVC(tol=1e-8))
    found = clone(model).fit(frame[list("abc")], frame.y).decision_function(FRAME[list("abc")])
    assert_allclose(found, model.fit(X, Y).decision_function(X), atol=1e-4)


@cases("run", TOOLS)
def test_rows_in_no_fixed_order_are_refused(run):
    frame = dd.from_pandas(FRAME, 3).shuffle("a")
    with pytest.raises(ValueError, match="out of step"):
        run(frame[list("abc")].to_dask_array(lengths=True), frame.y)


def test_frames_in_different_orders_are_refused():
    rows, y = dd.from_pandas(FRAME, 2), dd.from_pandas(FRAME.y[::-1], 2, sort=False)
    with pytest.raises(ValueError, match="by their index"):
        TOOLS["wrapper"](rows, y)


@pytest.mark.parametrize("tool", ["search", "permutations"])
def test_rows_without_numbers_are_refused(tool):
    frame = dd.from_pandas(FRAME, 2)
    for rows in (frame, frame.to_dask_array()):
        with pytest.raises(TypeError, match="known length"):
            TOOLS[tool](rows, np.asarray(Y))


@pytest.mark.filterwarnings("ignore:Label .* is present in all", "error:.*feature names")
@cases(
    "remote",
    {
        "dense": lambda: da.from_array(X, chunks=(30, -1)),
        "CSR": lambda: da.from_array(X, chunks=(30, -1)).map_blocks(sp.csr_array),
        "frame": lambda: dd.from_pandas(FRAME[list("abc")], npartitions=3),
    },
)
def test_a_constant_label_does_not_gather_the_rows(remote, monkeypatch):
    labels = np.column_stack([0 * Y, Y == 0, Y == 2])
    expected = OneVsRestClassifier(LinearSVC(tol=1e-9)).fit(X, labels).predict(X)
    for kind in (da.Array, dd.DataFrame):
        monkeypatch.setattr(kind, "__array__", lambda *_, **__: pytest.fail("gathered"))
    model = OneVsRestClassifier(LinearSVC(tol=1e-9)).fit(remote(), labels)
    assert (model.predict(remote()).compute() == expected).all()

"""Every form of the same data gives the clean array's model, and is left as it was."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from forms import DENSE_FORMS, SPARSE_FORMS, read_only, unaligned
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kkt_gap, outputs
from samples import CLASSIFIERS, KERNEL_MODELS, MODELS, blobs, cases, each, problem, sparse_blobs

from fastsmo import SVC, SVR, LinearSVR


def whole_numbers(Model, **shape):
    """Values that every dtype holds exactly, many of them zero."""
    X, y = problem(Model, k=3, **shape)
    return np.abs(np.trunc(2 * (X.toarray() if sp.issparse(X) else X) + 0.0)), y


@each(MODELS)
@cases("form", DENSE_FORMS)
def test_dense_forms(Model, form):
    X, y = whole_numbers(Model)
    given = form(X)
    got = outputs(Model(tol=1e-10).fit(given, y), given)
    assert_allclose(got, outputs(Model(tol=1e-10).fit(X, y), X), atol=1e-4)
    assert_array_equal(np.asarray(given), X)


@each(MODELS)
@cases("form", SPARSE_FORMS)
@cases("shape", {"narrow": {}, "wide": {"d": 300, "n": 60, "make": sparse_blobs}})
def test_sparse_forms(Model, form, shape):
    X, y = whole_numbers(Model, **shape)
    given = form(X)
    before = pickle.dumps(contents(given))
    got = outputs(Model(tol=1e-10).fit(given, y), given)
    assert_allclose(got, outputs(Model(tol=1e-10).fit(X, y), X), atol=1e-4)
    assert pickle.dumps(contents(given)) == before


def contents(X):
    return [getattr(X, part, None) for part in ("data", "indices", "indptr", "coords")]


@each(MODELS)
def test_booleans(Model):
    X, y = problem(Model)
    got = outputs(Model().fit(X > 0, y), X > 0)
    assert_array_equal(got, outputs(Model().fit(1.0 * (X > 0), y), 1.0 * (X > 0)))


@each(MODELS)
def test_memory_mapped_arguments(Model, tmp_path):
    data, mapped = [*problem(Model), np.linspace(1, 2, 120)], []
    for index, array in enumerate(data):
        np.save(tmp_path / f"{index}.npy", array)
        mapped.append(np.load(tmp_path / f"{index}.npy", mmap_mode="r"))
    assert_array_equal(
        outputs(Model().fit(*mapped), mapped[0]), outputs(Model().fit(*data), data[0])
    )


@each(KERNEL_MODELS)
@cases("form", DENSE_FORMS)
def test_forms_of_a_precomputed_kernel(Model, form):
    X, y = problem(Model, 40)
    X = 1.0 * (X > 0)
    K = X @ X.T + np.eye(40)
    got = outputs(Model(kernel="precomputed").fit(form(K), y), form(K))
    assert_allclose(got, outputs(Model(kernel="precomputed").fit(K, y), K), atol=1e-9)


@each(KERNEL_MODELS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_shifted_rows_are_not_centred_in_place(Model, kernel):
    X, y = problem(Model, 1100)
    X += 5
    given = X.copy(), y.copy(), np.ones(1100)
    model = Model(kernel=kernel).fit(*given)
    model.predict(given[0])
    np.testing.assert_equal(given, (X, y, np.ones(1100)))
    assert not np.shares_memory(model.support_vectors_, given[0])


@each([SVC, SVR, LinearSVR])
@cases(
    "form",
    {
        "list": list,
        "series": lambda v: pd.Series(v, index=np.arange(len(v))[::-1]),
        "nullable": lambda v: pd.Series(v, dtype="Float64"),
        "polars": pl.Series,
        "strided": lambda v: v.repeat(2)[::2],
        "read-only": read_only,
        "unaligned": unaligned,
        "float32": np.float32,
        "uint8": np.uint8,
    },
)
def test_forms_of_y_and_weights(Model, form):
    X, y = blobs(k=3)
    y = 1.0 * y
    want = outputs(Model().fit(X, y, y + 1), X)
    assert_array_equal(outputs(Model().fit(X, form(y), form(y + 1)), X), want)


@each(CLASSIFIERS)
@cases(
    "names",
    {
        "strings": np.array(["b", "c", "a"]),
        "objects": np.array(["b", "c", "a"], object),
        "categories": pd.Categorical(["b", "c", "a"]),
        "booleans": np.array([True, False]),
        "whole floats": np.array([3.0, -1.0]),
        "huge integers": np.array([2**62 + 1, 2**62, -5]),
    },
)
def test_labels_come_back_as_they_were_given(Model, names):
    X, y = blobs(k=len(names), sep=10)
    want = np.asarray(names[y])
    assert np.mean(Model().fit(X, names[y]).predict(X) == want) > 0.9
    assert_array_equal(Model().fit(X, names[y]).classes_, np.unique(want), strict=True)


@pytest.mark.parametrize("rare", [-1, 1, 9])
def test_a_rare_label_among_many_rows_is_found(rare):
    X, y = blobs(2100, sep=8)
    y *= 2
    y[1001] = rare
    model = SVC().fit(X, y)
    assert_array_equal(model.classes_, sorted([0, 2, rare]))
    assert kkt_gap(model, X, y) < model.tol


@each(MODELS)
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_checked(Model, Frame):
    X, y = problem(Model)
    frame = Frame(dict(zip("abcd", X.T, strict=True)))
    model = Model().fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("badc")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@each(KERNEL_MODELS)
def test_a_callable_kernel_takes_any_rows_and_is_called_once(Model):
    words, calls = ["aab", "aaa", "aba", "bbc", "cbb", "ccb"], []

    def shared_letters(A, B):
        calls.append((A, B))
        return [[sum(a.count(letter) for letter in b) for b in B] for a in A]

    model = Model(kernel=shared_letters).fit(words, [0, 0, 0, 1, 1, 1])
    assert model.predict(["a"]).shape == (1,)
    assert calls == [(words, words), (["a"], words)]
    assert kkt_gap(model, words, np.arange(6) // 3) < model.tol

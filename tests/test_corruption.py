"""Compiled code never trusts a malformed sparse matrix or hand-edited fitted attributes.

SciPy's own loops crash on a malformed matrix, so those checks run in a child process.
"""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from processes import in_child
from samples import KERNEL_MODELS, MODELS, blobs, problem, sparse_blobs

from fastsmo import SVC, LinearSVC, l1_min_c


def replacing(position, value):
    def edit(array):
        array = array.copy()
        array[position] = value
        return array

    return edit


SPARSE_FLAWS = [
    ("indices", replacing(3, 10**9)),
    ("indices", replacing(3, -(10**9))),
    ("indices", replacing(-1, 400)),  # the first column past the end
    ("indices", lambda part: part[:-5]),
    ("data", lambda part: part[:-5]),
    ("indptr", replacing(0, -7)),
    ("indptr", replacing(2, 10**9)),
    ("indptr", replacing(-1, 10**9)),
    ("indptr", lambda part: part[:-1]),
]


def malformed(X):
    for part, edit in SPARSE_FLAWS:
        broken = X.copy()
        setattr(broken, part, edit(getattr(X, part)))
        yield broken


def malformed_in_every_format(X):
    for variant in (X, X.astype(int), X.tocsc(), X.tobsr((1, 1))):
        yield from malformed(variant)
    coo, lil = X.tocoo(copy=True), X.tolil()
    coo.row[0] = lil.rows[0][-1] = 10**9
    yield from (coo, lil)


def refuses(call, *arguments, match="Malformed sparse matrix"):
    with pytest.raises(ValueError, match=match):
        call(*arguments)


def edited(model, name, value):
    model = copy.copy(model)
    setattr(model, name, value)
    return model


@in_child
def test_malformed_input():
    X, y = sparse_blobs()
    for Model in MODELS:
        model = Model().fit(X, y)
        for broken in malformed_in_every_format(X):
            refuses(model.fit, broken, y)
            refuses(model.predict, broken)
    for broken in malformed_in_every_format(X):
        refuses(l1_min_c, broken, y)


@in_child
def test_malformed_result_of_a_kernel():
    X, y = blobs()
    for broken in malformed(sp.csr_array(X @ X.T)):
        refuses(SVC(kernel=lambda A, B, K=broken: K).fit, X, y)


@in_child
def test_malformed_support_vectors():
    for kernel, k in [("rbf", 2), ("linear", 2), ("linear", 3)]:
        X, y = sparse_blobs(k=k)
        model = SVC(kernel=kernel).fit(X, y)
        for broken in malformed(model.support_vectors_):
            altered = edited(model, "support_vectors_", broken)
            refuses(altered.predict, X)
            if kernel == "linear":
                refuses(getattr, altered, "coef_")


@in_child
def test_malformed_sparse_coefficients():
    X, y = sparse_blobs(k=3)
    model = LinearSVC().fit(X, y).sparsify()
    for broken in malformed(model.coef_):
        refuses(edited(model, "coef_", broken).predict, X)
        refuses(edited(model, "coef_", broken).densify)


def test_kernel_attributes_that_do_not_fit_together():
    edits = [
        ("support_vectors_", lambda v: v[1:]),
        ("support_vectors_", lambda v: v[:, 1:]),
        ("_dual_coef_", lambda v: v[:, 1:]),
        ("_dual_coef_", lambda v: np.vstack([v, v])),
        ("_intercept_", lambda v: np.r_[v, 0]),
        ("_n_support", lambda v: v + 1000),
        ("_n_support", lambda v: np.r_[-1, v[1:-1], v[-1] + v[0] + 1]),
    ]
    for Model in KERNEL_MODELS:
        for kernel, make in [("rbf", blobs), ("linear", blobs), ("rbf", sparse_blobs)]:
            X, y = problem(Model, k=3, make=make)
            model = Model(kernel=kernel).fit(X, y)
            for name, edit in edits:
                refuses(edited(model, name, edit(getattr(model, name))).predict, X, match="altered")


def test_support_outside_a_precomputed_kernel():
    X, y = blobs()
    model = SVC(kernel="precomputed").fit(X @ X.T, y)
    for row in (-1, 120, 10**9):
        altered = edited(model, "support_", replacing(0, row)(model.support_))
        refuses(altered.predict, X @ X.T, match="altered")


def test_linear_attributes_that_do_not_fit_together():
    X, y = blobs(k=3)
    model = LinearSVC().fit(X, y)
    for name, value in [("coef_", np.ones((3, 2))), ("intercept_", np.ones(2))]:
        refuses(edited(model, name, value).predict, X, match="shape")


def test_an_unknown_kernel_set_after_the_fit_is_named():
    X, y = blobs()
    refuses(SVC().fit(X, y).set_params(kernel="gauss").predict, X, match="'kernel' parameter")

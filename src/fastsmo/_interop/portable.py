"""A fitted kernel model as LIBSVM holds it, which is how scikit-learn holds it too."""

from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import scipy.sparse as sp

from fastsmo._data.matrix import Matrix
from fastsmo._estimators.inputs import as_public_csr
from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._kernels.functions import BUILT_IN, UNIT64
from fastsmo._kernels.layout import choose_center, without_empty_columns
from fastsmo._models.ties import pairs_in_order
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

# LIBSVM's name for each kernel that it has.
KERNEL_TYPES = {name: name for name in ("linear", "rbf", "sigmoid", "precomputed")}
KERNEL_TYPES["poly"] = "polynomial"
# Errors in a linear kernel's decision values, in margins or in the range of a single output.
NEGLIGIBLE, INTOLERABLE = 1e-7, 1e-3


class Portable(NamedTuple):
    """The signs are unnegated: a pair's value is positive for the first of its classes."""

    gamma: float
    shape: tuple[int, ...]  # of the training set
    support: Ints
    vectors: Any  # (0, 0) for a precomputed kernel
    counts: Ints  # per class, or the one total
    coef: Floats
    intercepts: Floats
    slopes: Floats  # of the pairs' sigmoids, if there are any,
    offsets: Floats  # and their offsets

    def reordered(self, order: Ints) -> Self:
        """The same model, with class `order[a]` in place a."""
        k, starts = len(order), np.concatenate([[0], self.counts.cumsum()])
        rows = np.concatenate([np.arange(starts[c], starts[c + 1]) for c in order])
        coef, lines, counts = self.coef[:, rows], np.arange(k - 1), self.counts[order]
        for a, block in enumerate(np.split(coef, counts.cumsum()[:-1], axis=1)):
            others = np.delete(order, a)
            signs = np.where((lines >= a) == (others > order[a]), 1.0, -1.0)
            block[:] = block[others - (others > order[a])] * signs[:, None] + 0.0
        places, signs = pairs_in_order(order)
        portable = self._replace(
            support=self.support[rows],
            vectors=self.vectors[rows] if self.vectors.shape[0] else self.vectors,
            counts=counts,
            coef=coef,
            intercepts=self.intercepts[places] * signs,
        )
        if not len(self.slopes):
            return portable
        # 1 - 1 / (1 + exp(A f + B)) = 1 / (1 + exp(A (-f) - B))
        return portable._replace(slopes=self.slopes[places], offsets=self.offsets[places] * signs)

    def attributes(self) -> dict[str, Any]:
        """Fresh copies, as the fitted attributes that fastsmo and scikit-learn have in common."""
        sign, is_sparse = -1.0 if len(self.counts) == 2 else 1.0, sp.issparse(self.vectors)
        coef = np.array(self.coef, np.float64, order="C")
        return {
            "_gamma": float(self.gamma),
            "_sparse": is_sparse,
            "shape_fit_": self.shape,
            "support_": self.support.copy(),
            "support_vectors_": as_public_csr(self.vectors, copy=True)
            if is_sparse
            else np.array(self.vectors, np.float64, order="C"),
            "_n_support": self.counts.astype(np.int32),
            "_dual_coef_": coef,
            "dual_coef_": stored_whole(coef * sign) if is_sparse else coef * sign,
            "_intercept_": self.intercepts.copy(),
            "intercept_": self.intercepts * sign + 0.0,
            "_probA": self.slopes.copy(),
            "_probB": self.offsets.copy(),
        }


def stored_whole(table: Floats) -> Any:
    """As CSR with its zeros, since scikit-learn gives LIBSVM the `data` alone."""
    lines, count = table.shape
    columns, starts = np.tile(np.arange(count), lines), np.arange(lines + 1) * count
    return as_public_csr((table.ravel(), columns, starts), table.shape)


def refuse(model: Any, target: str, reason: str) -> NoReturn:
    raise ValueError(f"{target} cannot express this {type(model).__name__}: {reason}.")


def portable_of(model: Any) -> Portable:
    """Of a fitted model of either library."""
    coef, vectors, none = model._dual_coef_, model.support_vectors_, np.empty(0)
    vectors = sp.csr_array(vectors) if sp.issparse(vectors) else vectors
    is_classifier = hasattr(model, "classes_")
    return Portable(
        *(model._gamma, tuple(model.shape_fit_), model.support_, vectors),
        model._n_support if is_classifier else np.array([len(model.support_)]),
        _dense(coef),
        model._intercept_,
        *((model._probA, model._probB) if is_classifier else (none, none)),
    )


def require_kernel(model: Any, target: str) -> None:
    if not callable(model.kernel) and model.kernel not in KERNEL_TYPES:
        reason = f"it has no {model.kernel!r} kernel. Fit the model with kernel='precomputed'"
        refuse(model, target, reason)


def export(model: Any, target: str) -> Portable:
    """A fitted fastsmo model, such that LIBSVM's arithmetic gives its decision values."""
    require_kernel(model, target)
    if hasattr(model, "classes_") and not model._weighted_classes.all():
        name = model.classes_[~model._weighted_classes].tolist()[0]
        refuse(model, target, f"class {name!r} had no weight. Fit the model without its rows")
    model._model()  # refuses attributes that do not agree with each other
    portable = portable_of(model)
    if model.kernel == "linear" and len(portable.support):
        return portable._replace(vectors=_linear_vectors(model, portable.vectors, target))
    return portable


def _linear_vectors(model: Any, vectors: Any, target: str) -> Any:
    """fastsmo predicts w . x + b, where w = sum_j a_j (z_j - center) or was found directly.
    LIBSVM sums the terms a_j (z_j . x), which cancel if the rows are far from the origin. It is
    then given z_j - center for z_j, which is the same function.
    """
    center, function = model._center, model._model()
    A, W, Z = function.coefficients(), model._primal_coef, vectors
    if sp.issparse(Z) and center is None and W is None:
        Z = without_empty_columns(Matrix(Z))[0].X
    lowest, highest = (_dense(ends).ravel() for ends in (Z.min(axis=0), Z.max(axis=0)))
    reach, is_moved = np.maximum(-lowest, highest), center is not None and center.any()
    moved = _dense(Z) - center if is_moved else Z
    W = A @ moved if W is None else W

    def error(rows: Any) -> float:
        """For any x within `reach`: how far the weights are off, and a rounding of each term."""
        return float((abs(A @ rows - W) @ reach + UNIT64 * (abs(A) @ (abs(rows) @ reach))).max())

    unit = 1.0 if function.k > 1 else float((abs(W) @ (highest - lowest))[0])
    least = error(Z)
    if is_moved and least > NEGLIGIBLE * unit and 8 * error(moved) < least:
        vectors, least = sp.csr_array(moved) if sp.issparse(vectors) else moved, error(moved)
    if not least <= INTOLERABLE * max(unit, 1.0):
        reason = (
            "it predicts from dual_coef_, which cannot carry this linear kernel's coef_ in float64 "
            f"(decision values could be off by {least:.1e}). Scale the data, or lower C"
        )
        refuse(model, target, reason)
    return vectors


def _dense(X: Any) -> Floats:
    return X.toarray() if sp.issparse(X) else X


def install(model: Any, portable: Portable, classes: Any) -> None:
    """Make a new fastsmo model a fitted one. What only a fit can tell is NaN or 0."""
    state = portable.attributes()
    state.update(_center=None, _primal_coef=None, _X_fit=None, _methods=())
    state.update(fit_status_=0, kkt_gap_=np.nan, n_iter_=0)
    if is_built_in(model.kernel) and not state["_sparse"]:
        vectors = state["support_vectors_"].reshape(len(portable.support), portable.shape[1])
        state.update(support_vectors_=vectors, _center=np.zeros(portable.shape[1]))
        if BUILT_IN[model.kernel].is_shift_invariant and len(vectors):
            state["_center"] = choose_center(Matrix(vectors), np.arange(len(vectors)), Team())
    if classes is None:
        del state["_probA"], state["_probB"]
    else:
        k = len(classes)
        state.update(classes_=classes, class_weight_=np.ones(k), _weighted_classes=np.ones(k, bool))
        state["n_iter_"] = np.zeros(len(portable.intercepts), np.int32)
    if model._impl == "nu_svc":
        state["nu_"] = np.nan
    if model._impl == "one_class":
        state["offset_"] = -state["intercept_"]
    vars(model).update(state)
    model._model()  # refuses attributes that do not agree with each other

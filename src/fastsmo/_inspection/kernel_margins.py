"""The margins of SVC and NuSVC, pair by pair.

A row meets each of the k - 1 other classes once, so its margins are kept in the layout of
`dual_coef_`: in the pair (i, j), line j - 1 holds class i's, and line i holds class j's.
"""

import copy
import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, gen_batches

from fastsmo._estimators.kernel_data import is_built_in
from fastsmo._estimators.svc import NuSVC
from fastsmo._inspection.margin import Margin, slack_of, width_of
from fastsmo._inspection.models import Sample
from fastsmo._inspection.table import MarginReport
from fastsmo._models.kernel import BATCH_VALUES
from fastsmo._types import Data, Floats, Ints

FEWEST_ROWS = 128  # in a batch
AT_BOUND = 1e-9  # the relative distance from its bound at which a coefficient has reached it
NOT_TRAINING = "These are not the training rows and weights, so there is no dual."
NO_KERNEL = "The width and the primal need the kernel matrix of the training rows."
INDEFINITE = "The kernel is not positive definite here: there is no feature space, and no width."


def kernel_report(model: Any, sample: Sample, tol: float) -> MarginReport:
    pairs = Pairs(model, sample, tol)
    present = np.flatnonzero(model._weighted_classes).tolist()
    margins = [pairs.measure(i, j) for i, j in combinations(present, 2)]
    notes = []
    if any(margin.dual is None for margin in margins):
        notes.append(NOT_TRAINING)
    if any(margin.width is None for margin in margins):
        notes.append(NO_KERNEL if pairs.support_margins is None else INDEFINITE)
    return MarginReport(margins, notes)


def pair_scorer(model: Any) -> Any:
    """A shallow copy whose `decision_function` gives each pair's value."""
    scorer = copy.copy(model)
    scorer.decision_function_shape = "ovo"
    return scorer


class Pairs:
    def __init__(self, model: Any, sample: Sample, tol: float) -> None:
        self.model, self.sample, self.tol = model, sample, tol
        self.classes = model.classes_.tolist()
        self.weights = sample.weights * model.class_weight_[sample.labels]
        self.alpha = np.abs(model._dual_coef_)
        self.support_labels = np.repeat(np.arange(len(self.classes)), model.n_support_)
        self.margins = _margins(model, sample.X, np.arange(len(sample.labels)), sample.labels)
        aligned = len(sample.labels) == model.shape_fit_[0] and np.array_equal(
            sample.labels[model.support_], self.support_labels
        )
        self.support_margins = self._support_margins(aligned)
        # A pipeline's `transform` may round differently from the `fit_transform` that trained.
        self.has_support = (
            aligned
            and self.support_margins is not None
            and np.allclose(self.margins[:, model.support_], self.support_margins, 1e-4, 1e-4)
        )

    def _support_margins(self, aligned: bool) -> Floats | None:
        model, labels = self.model, self.support_labels
        if callable(model.kernel):
            X = model._X_fit.tocsr() if sp.issparse(model._X_fit) else model._X_fit
            return _margins(model, X, model.support_, labels)
        if model.kernel == "precomputed":
            is_gram = aligned and _is_symmetric(self.sample.X)
            return self.margins[:, model.support_] if is_gram else None
        nameless = copy.copy(model)
        vars(nameless).pop("feature_names_in_", None)
        return _margins(nameless, model.support_vectors_, np.arange(len(labels)), labels)

    def measure(self, i: int, j: int) -> Margin:
        rows, margins = _of_pair(self.margins, self.sample.labels, i, j)
        kept = self.weights[rows] > 0
        rows, margins = rows[kept], margins[kept]
        vectors, alpha = _of_pair(self.alpha, self.support_labels, i, j)
        squared_norm = None
        if self.support_margins is not None:
            # |w|^2 = sum of alpha y (f - b), and b drops out because alpha y sums to 0.
            own_margins = _of_pair(self.support_margins, self.support_labels, i, j)[1]
            squared_norm = float(alpha @ own_margins)
        positive, negative = (j, i) if len(self.classes) == 2 else (i, j)
        C = self._price(rows, alpha)
        margin = Margin(
            positive=self.classes[positive],
            negative=self.classes[negative],
            rows=rows,
            margins=margins,
            _sample_weight=self.sample.weights[rows],
            tol=self.tol,
            width=width_of(squared_norm),
            C=C,
        )
        if squared_norm is None or C is None:
            return margin
        margin = replace(margin, primal=self._primal(C, squared_norm, rows, margins))
        if not self.has_support:
            return margin
        support, alpha = self.model.support_[vectors[alpha > 0]], alpha[alpha > 0]
        unit_bounds, share = self.weights[support], alpha / C
        if not unit_bounds.all() or (share > unit_bounds * (1 + AT_BOUND)).any():
            return margin  # the model was fitted with other weights
        return replace(
            margin,
            support=np.sort(support),
            n_bounded=int((share >= unit_bounds * (1 - AT_BOUND)).sum()),
            dual=float(alpha.sum()) - squared_norm / 2,
        )

    def _price(self, rows: Ints, alpha: Floats) -> float | None:
        if not isinstance(self.model, NuSVC):
            return float(self.model.C)
        if not (self.has_support and len(rows)):
            return None
        # The coefficients summed to nu times the weight, until they were multiplied by this.
        return float(alpha.sum() / (self.model.nu * self.weights[rows].sum()))

    def _primal(self, C: float, squared_norm: float, rows: Ints, margins: Floats) -> float:
        if math.isfinite(C):
            return squared_norm / 2 + C * float(self.weights[rows] @ slack_of(margins))
        least = float(margins.min(initial=1.0))
        return squared_norm / 2 / least**2 if least >= 1 - self.tol else math.inf


def _of_pair(lines: Floats, labels: Ints, i: int, j: int) -> tuple[Ints, Floats]:
    """The columns of classes i and j, and their values in that pair."""
    columns = np.flatnonzero((labels == i) | (labels == j))
    return columns, lines[np.where(labels[columns] == i, j - 1, i), columns]


def _margins(model: Any, X: Data, rows: Ints, labels: Ints) -> Floats:
    """The (k - 1, row) margins of some rows of X, a batch at a time."""
    k, scorer = len(model.classes_), pair_scorer(model)
    first, second = np.triu_indices(k, 1)
    pair, sign = np.empty((k, k - 1), np.intp), np.empty((k, k - 1))
    pair[first, second - 1] = pair[second, first] = np.arange(len(first))
    sign[first, second - 1], sign[second, first] = model._public_sign, -model._public_sign
    # A kernel that is not built in has a column for every training row.
    size = BATCH_VALUES // len(first) if is_built_in(model.kernel) else 0
    margins = np.empty((k - 1, len(rows)))
    for batch in gen_batches(len(rows), max(FEWEST_ROWS, min(size, 8192))):
        values = scorer.decision_function(_safe_indexing(X, rows[batch]))
        own = labels[batch]
        values = np.take_along_axis(values.reshape(len(own), -1), pair[own], axis=1)
        margins[:, batch] = (values * sign[own]).T
    return margins


def _is_symmetric(K: Data) -> bool:
    """Tell the training rows' kernel matrix from that of as many other rows, without a copy."""
    K = K if sp.issparse(K) else np.asarray(K)
    probe = np.cos(np.arange(K.shape[0])).astype(np.result_type(K.dtype, np.float32))
    left, right = probe @ K, K @ probe
    return bool(np.abs(left - right).max() <= 1e-3 * np.abs(right).max())

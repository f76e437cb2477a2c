"""The margins of SVC and NuSVC, pair by pair."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from fastsmo._estimators.svc import NuSVC
from fastsmo._inspection import kernel_values
from fastsmo._inspection.margin import Margin, slack_of, width_of
from fastsmo._inspection.models import Sample
from fastsmo._inspection.table import MarginReport
from fastsmo._types import Floats, Ints


def kernel_report(model: Any, sample: Sample, tol: float) -> MarginReport:
    pairs = PairMargins(model, sample, tol)
    present = np.flatnonzero(model._weighted_classes).tolist()
    margins = [pairs.measure(i, j) for i, j in combinations(present, 2)]
    lacks = pairs.support_margins is None, any(margin.width is None for margin in margins)
    return MarginReport(margins, kernel_values.notes_on(margins, *lacks))


class PairMargins:
    """Margins are kept by (rival class, row)."""

    def __init__(self, estimator: Any, sample: Sample, tol: float) -> None:
        self.estimator, self.model = estimator, estimator._model()
        self.sample, self.tol, self.classes = sample, tol, estimator.classes_.tolist()
        self.weights = sample.weights * estimator.class_weight_[sample.y]
        self.members = [
            np.flatnonzero((sample.y == c) & (self.weights > 0)) for c in range(self.model.k)
        ]
        self.support_labels = labels = np.arange(self.model.k).repeat(estimator.n_support_)
        values = kernel_values.values_on(estimator, sample.X, np.arange(len(sample.y)))
        self.margins = self._against_rivals(values, sample.y)
        own = kernel_values.values_on_support(estimator, sample.X)
        self.support_margins = None if own is None else self._against_rivals(own, labels)
        self.has_support = kernel_values.holds_support(
            estimator, self.margins, self.support_margins
        ) and np.array_equal(sample.y[estimator.support_], labels)

    def _against_rivals(self, batches: Iterator[Floats], labels: Ints) -> Floats:
        outputs, signs = self.model.pair_table()
        margins, end = np.empty((self.model.k, len(labels))), 0
        for values in batches:
            batch = slice(end, end := end + len(values))
            own = labels[batch]
            margins[:, batch] = (np.take_along_axis(values, outputs[own], axis=1) * signs[own]).T
        return margins

    def measure(self, i: int, j: int) -> Margin:
        rows = np.union1d(self.members[i], self.members[j])
        margins = self.margins[i + j - self.sample.y[rows], rows]
        vectors, coef = self.model.pair(i, j)
        vectors, alpha = vectors[coef != 0], np.abs(coef[coef != 0])
        support, squared_norm = self.estimator.support_[vectors], None
        if self.support_margins is not None:
            # |w|^2 = sum of alpha y (f - b), and b drops out because alpha y sums to 0.
            rivals = i + j - self.support_labels[vectors]
            squared_norm = float(alpha @ self.support_margins[rivals, vectors])
        is_training = self.has_support and self.weights[support].all()
        C = None
        if not isinstance(self.estimator, NuSVC):
            C = float(self.estimator.C)
        elif is_training and len(support):
            C = self._price(alpha, self.weights[support], self.weights[rows].sum())
        positive, negative = (j, i) if len(self.classes) == 2 else (i, j)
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
        bounded = (
            kernel_values.count_bounded(alpha, C * self.weights[support]) if is_training else None
        )
        if bounded is None:
            return margin
        dual = float(alpha.sum()) - squared_norm / 2
        return replace(margin, support=np.sort(support), n_bounded=bounded, dual=dual)

    def _price(self, alpha: Floats, weights: Floats, total: float) -> float:
        """NuSVC's C. The coefficients sum to C nu times the total weight, for the pair's own nu.
        That lies between `nu` and `nu_`, and a coefficient at its bound, C times its weight, tells
        where. If there is none, any C that they all stay under gives this boundary."""
        least, most = alpha.sum() / (total * np.array([self.estimator.nu_, self.estimator.nu]))
        return float(min(np.fmax((alpha / weights).max(), least), most))

    def _primal(self, C: float, squared_norm: float, rows: Ints, margins: Floats) -> float:
        if math.isfinite(C):
            return squared_norm / 2 + C * float(self.weights[rows] @ slack_of(margins))
        least = float(margins.min(initial=1.0))
        return squared_norm / 2 / least**2 if least >= 1 - self.tol else math.inf

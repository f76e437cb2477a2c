"""The features that a model is drawn in, and how a point among them becomes a row for it."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, gen_batches, get_tags

from fastsmo._inspection.columns import medians_of, repeated
from fastsmo._inspection.models import Unwrapped
from fastsmo._models.kernel import BATCH_VALUES
from fastsmo._types import Data, Floats

PADDING = 0.1  # around the rows, as a share of their range


class View:
    """`n_axes` columns of X, with the others held at their medians. If none are chosen, and the
    pipeline reduces X to two components, they take the place of X's columns."""

    def __init__(self, model: Unwrapped, X: Data, features: Any, n_axes: int) -> None:
        self.model, self.X, noun = model, X, "feature"
        if features is None and not 0 < _width(X) <= 2:
            for done, transformer in enumerate(model.transformers, 1):
                if n_axes <= _width(X := transformer.transform(X)) <= 2:
                    self.model = model._replace(transformers=model.transformers[done:])
                    self.X, noun = X, "component"
                    break
        if (
            getattr(model.estimator, "kernel", None) == "precomputed"
            and not self.model.transformers
        ):
            raise ValueError("A precomputed kernel has no features to draw the model in.")
        rows = check_array(
            self.X, "csr", dtype=np.float64, ensure_all_finite="allow-nan", input_name="X"
        )
        names = list(getattr(self.X, "columns", []))
        self.axes = _chosen(features, n_axes, rows.shape[1], names)
        self.names = [str(names[axis]) if names else f"{noun} {axis}" for axis in self.axes]
        self.points = rows[:, self.axes].toarray() if sp.issparse(rows) else rows[:, self.axes]
        self.held = medians_of(rows)
        self.held[self.axes] = 0
        n_held = rows.shape[1] - n_axes
        others = f"{n_held} {noun}s are held at their medians"
        others = f"{noun} is held at its median" if n_held == 1 else others
        self.note = f"The other {others}." if n_held else ""

    def grid(self, points: Floats, resolution: int) -> list[Floats]:
        """Around the points, which may have y for their second coordinate."""
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        padding = PADDING * np.where(high > low, high - low, 10)
        first, last = low - padding, high + padding
        if get_tags(self.model.estimator).input_tags.positive_only:  # it may refuse what is lower
            first[: len(self.axes)] = low[: len(self.axes)]
        return list(np.meshgrid(*np.linspace(first, last, resolution).T))

    def apply(self, function: Callable[[Data], Any], points: Floats) -> Any:
        """Call one of the estimator's methods on the rows that these points stand for."""
        stored = np.count_nonzero(self.held) if sp.issparse(self.X) else len(self.held)
        batches = gen_batches(len(points), BATCH_VALUES // (stored + 1) + 1)
        rows = (self.model.transform(self._rows(points[batch])) for batch in batches)
        return np.concatenate([*map(function, rows)])

    def _rows(self, points: Floats) -> Data:
        """Steps that were fitted to a frame or a sparse matrix expect another."""
        if sp.issparse(self.X):
            n_axes = len(self.axes)
            places = np.ones(n_axes), (np.arange(n_axes), self.axes)
            spread = sp.csr_array(points) @ sp.csr_array(places, (n_axes, len(self.held)))
            return repeated(self.held, len(points)) + spread
        rows = np.tile(self.held, (len(points), 1))
        rows[:, self.axes] = points
        if hasattr(self.X, "columns"):
            return type(self.X)(dict(zip(self.X.columns, rows.T, strict=True)))
        return rows


def _width(X: Data) -> int:
    """0 for what has no columns, such as a list of texts."""
    shape = X.shape if hasattr(X, "shape") else (len(X), *np.shape(X[0]))
    return shape[1] if len(shape) == 2 else 0


def _chosen(features: Any, n_axes: int, n_columns: int, names: Sequence[Any]) -> list[int]:
    if n_columns < n_axes:
        raise ValueError(f"The plot needs at least {n_axes} features; X has {n_columns}.")
    if features is None:
        return list(range(n_axes))
    axes = [
        names.index(f) if isinstance(f, str) and f in names else f
        for f in (features if np.ndim(features) else [features])
    ]
    are_columns = all(isinstance(axis, Integral) and 0 <= int(axis) < n_columns for axis in axes)
    if not (are_columns and len(set(axes)) == len(axes) == n_axes):
        raise ValueError(
            f"features must give {('one', 'two')[n_axes - 1]} of X's {n_columns} columns, by "
            f"name or position; got {features!r}."
        )
    return [int(axis) for axis in axes]

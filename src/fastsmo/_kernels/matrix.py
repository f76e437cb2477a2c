"""The kernel matrix of a training set, which is never formed."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import (
    SMALL,
    KernelFunction,
    is_mostly_empty,
    without_empty_columns,
)
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: X or its kernel values overflow "
    "float64. Scale the data, for instance with StandardScaler."
)


class Gram:
    """What the solvers of all the problems on one training set share. `kept` lists the rows
    that the problems use."""

    def __init__(self, function: KernelFunction, matrix: Matrix, kept: Ints, team: Team) -> None:
        if is_mostly_empty(matrix):
            (matrix,) = without_empty_columns(matrix.X)
        self.function = function
        self.matrix = matrix
        self.kept = kept
        self.rows = function.place(matrix, team)
        # If set, solvers leave their last point here, by its rows, and resume from it.
        self.memory: dict[bytes, Any] | None = None
        self.cache: Any = None  # and, if they work alone, their kernel cache
        self.rescue_lock = threading.Lock()  # one large rescue at a time keeps to `cache_size`
        if function.kind == "precomputed":
            sizes = np.abs(matrix.X.diagonal()[kept].astype(np.float64))
        else:
            norms = self.rows.half_norms[kept]
            self.farthest = float(norms.max())
            sizes = function.magnitude(norms, norms)
            if not self.farthest < 1e300:
                raise ValueError(OVERFLOW)
        if not sizes.max() < 1e300:
            raise ValueError(OVERFLOW)
        self.typical_value = _median(sizes) or float(sizes.max()) or 1.0

    @cached_property
    def rounding(self) -> Floats:
        """Per row: a generous size for the float32 error of its kernel values."""
        return self.function.rounding(self.rows.half_norms, self.rows, self.farthest)

    @cached_property
    def rounding_range(self) -> tuple[float, float]:
        """The typical and the largest `rounding`; infinite where float32 is out of the question."""
        if len(self.kept) <= SMALL or self.function.kind == "precomputed":
            return np.inf, np.inf
        errors = self.rounding[self.kept]
        typical, largest = _median(errors), float(errors.max())
        in_range = 1e-15 < self.typical_value < 1e15 and largest < 0.1 * self.typical_value
        return (typical, largest) if in_range else (np.inf, np.inf)

    @property
    def n_features(self) -> float:
        """The rank that the kernel is known not to exceed."""
        return self.matrix.n_columns if self.function.kind == "linear" else np.inf

    def features(self, rows: Ints) -> Matrix:
        """For a linear kernel: F with K[rows, rows] = F @ F.T."""
        X = self.matrix.X[rows]
        if self.function.center is not None:
            X = X.astype(np.float64, copy=False)
            X -= self.function.center
        return Matrix(X)


def _median(values: Floats) -> float:
    sample = np.sort(values[:: 1 + len(values) // 256])
    return float(sample[len(sample) // 2])

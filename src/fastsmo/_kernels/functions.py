"""Kernel functions, and the coordinates that they are computed in."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

FLOAT32_ROUNDING = 6e-8
SMALL = 1000  # problems of up to this many rows take one plain float64 path, whatever their form


class PlacedRows(NamedTuple):
    matrix: Matrix
    half_norms: Floats  # in the kernel's coordinates


@dataclass(frozen=True)
class KernelFunction:
    """A kernel as a function of x.z, once each row x has become (x - center) * scale."""

    kind: str
    gamma: float = 0.0
    degree: int = 1
    coef0: float = 0.0
    center: Floats | None = None  # None for sparse rows and precomputed kernels
    density: float = 1.0  # the share of stored values that centring leaves non-zero

    @property
    def scale(self) -> float:
        if self.kind == "rbf":  # so that the kernel is 2 ** (x.z - |x|^2 / 2 - |z|^2 / 2)
            return math.sqrt(self.gamma) * math.sqrt(2 / math.log(2))
        return math.sqrt(self.gamma) if self.kind in ("poly", "sigmoid") else 1.0

    def place(self, matrix: Matrix, team: Team) -> PlacedRows:
        if self.kind == "precomputed":
            return PlacedRows(matrix, np.empty(0))
        centered = self.center is not None and self.center.any()
        squares = matrix.moments(team, self.center if centered else None)[1]
        with np.errstate(over="ignore", invalid="ignore"):
            return PlacedRows(matrix, squares * (0.5 * self.scale * self.scale))

    def magnitude(self, half_norms: Floats, partner: Floats | float) -> Floats:
        """A bound on each row's kernel value with a row of half norm `partner`."""
        if self.kind in ("rbf", "sigmoid"):
            return np.ones_like(half_norms)
        with np.errstate(over="ignore"):
            product = 2 * np.sqrt(half_norms) * np.sqrt(partner)
            return product if self.kind == "linear" else (product + abs(self.coef0)) ** self.degree

    def rounding(self, half_norms: Floats, sources: PlacedRows, farthest: float) -> Floats:
        """A generous size for the float32 error of each row's kernel values with `sources`."""
        terms = self.density * sources.matrix.n_values / max(sources.matrix.n_rows, 1)
        unit = FLOAT32_ROUNDING * (2 + math.sqrt(terms))
        if self.kind == "rbf":  # only nearby rows count, and their norms are alike
            return (2 * unit) * (half_norms + 1)
        if self.kind == "sigmoid":
            return unit * (1 + abs(self.coef0) + 2 * np.sqrt(half_norms * farthest))
        power = max(self.degree, 1) if self.kind == "poly" else 1
        return unit * power * self.magnitude(half_norms, farthest) + 1e-30


def choose_center(X: Floats, rows: Ints, movable: bool) -> tuple[Floats, float]:
    """Return a center for dense rows, and the share of values that differ from it.

    Column medians keep rounding errors small, and turn standardised one-hot columns back into
    zeros, which are skipped. Only RBF and linear models are `movable` without changing.
    """
    n_sampled = max(7, min(127, 200_000 // X.shape[1]))
    sample = X[rows[:: -(-len(rows) // n_sampled)]].astype(np.float64, copy=False)
    center = np.zeros(X.shape[1])
    if movable:
        ordered = np.sort(sample.T, axis=1)
        median = ordered[:, len(sample) // 2]
        spread = ordered[:, len(sample) * 3 // 4] - ordered[:, len(sample) // 4]
        if len(rows) > SMALL or np.abs(median).max() > 30 * spread.max():
            center = np.where((sample == 0).mean(axis=0) < 0.2, median, 0.0)
    return center, float(np.count_nonzero(sample != center) / sample.size)


def is_mostly_empty(matrix: Matrix) -> bool:
    """Whether a table with an entry per column would dwarf the matrix itself."""
    return matrix.is_sparse and matrix.n_columns > max(1 << 17, min(matrix.n_values, 2**31 - 1))


def without_empty_columns(*matrices: Any) -> list[Matrix]:
    """Drop the columns that none of these CSR matrices use; no kernel value changes."""
    used = np.unique(np.concatenate([X.indices[: X.nnz] for X in matrices] + [[0]]))
    return [
        Matrix(
            sp.csr_array(
                (X.data[: X.nnz], np.searchsorted(used, X.indices[: X.nnz]), X.indptr),
                shape=(X.shape[0], len(used)),
            )
        )
        for X in matrices
    ]

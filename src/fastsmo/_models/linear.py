"""The highest-scoring of many linear outputs, in float32 wherever its bound proves that right."""

from typing import Any

import numpy as np

from fastsmo._kernels.functions import UNIT32
from fastsmo._models.highest import highest
from fastsmo._types import Floats, Ints, Mask

BATCH_VALUES = 1 << 20  # of X, and of its scores, held at a time
TINY = 1e-30  # more than a sum loses where its terms underflow


def rough_winners(X: Floats, W: Floats, intercepts: Floats) -> tuple[Ints, Mask]:
    """For dense rows: each one's output, and whether it is proven to be the only highest.

    In whatever order BLAS adds its d terms, a product is off by under d roundings of |x| |w|.
    """
    winners, is_proven = np.empty(len(X), np.int64), np.empty(len(X), bool)
    size, growth = 1 + BATCH_VALUES // max(W.shape), np.expm1((X.shape[1] + 8) * UNIT32)
    with np.errstate(all="ignore"):  # whatever overflows is not proven
        W = W.astype(np.float32)
        longest, largest = _lengths(W).max(), np.abs(intercepts).max()
        for begin in range(0, len(X), size):
            part = slice(begin, begin + size)
            rows = X[part].astype(np.float32, copy=False)
            winners[part], leads = highest(W @ rows.T, intercepts)
            sizes = _lengths(rows) * (longest * (1 + growth))
            errors = growth * sizes + 3 * UNIT32 * largest + TINY
            is_proven[part] = (leads > 2 * errors) & (sizes + largest < 1e37)
    return winners, is_proven


def _lengths(rows: Any) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) + TINY, dtype=np.float64)

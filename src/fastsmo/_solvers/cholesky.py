"""Cholesky solves that survive matrices which rounding has left slightly indefinite."""

from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg.lapack import dpotrf, dpotrs

from fastsmo._types import Floats

Solve = Callable[[Floats], Floats]  # of a vector, or of one right-hand side per row


def _attempt(A: Floats, extra: Floats | float, work: Floats) -> bool:
    np.copyto(work, A)
    work.reshape(-1)[:: len(A) + 1] += extra
    # LAPACK is column-major: the lower triangle of the transpose is our upper one.
    return not dpotrf(work.T, lower=True, clean=False, overwrite_a=True)[1]


def factorize(
    A: Floats, extra: Floats | float, work: Floats | None = None, most_jitter: float = 1e6
) -> Solve:
    """Factor A + diag(extra), reading A's upper triangle; `work` may hold the factor.

    If need be, the diagonal is raised by up to `most_jitter` times itself.
    """
    factor = np.empty(A.shape) if work is None else work
    jitter = 1e-15
    while not _attempt(A, extra, factor):
        if jitter > most_jitter:
            raise LinAlgError("The data overflow float64. Scale them, as StandardScaler does.")
        extra = extra + jitter * (np.abs(A.diagonal()) + 1e-300)
        jitter *= 30
    return lambda b: dpotrs(factor.T, b.T, lower=True)[0].T


def least_shift(A: Floats, work: Floats) -> float:
    """A multiple of the identity, within a factor of 10 of the least, that makes A definite."""
    shift = 1e-10 * max(float(A.max()), -float(A.min()), 1e-290)
    while not _attempt(A, shift, work):
        shift *= 10
    return shift

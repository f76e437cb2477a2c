"""Products of weight vectors."""

import numpy as np

from fastsmo._types import Floats


def inner(A: Floats, B: Floats) -> Floats:
    """Of each line of A with that of B. On long lines `np.vecdot` would wake the threads of BLAS,
    which then spin on the cores that the team needs."""
    return np.einsum("pj,pj->p", A, B)

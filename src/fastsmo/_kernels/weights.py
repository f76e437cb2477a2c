"""The weights of a linear kernel's model."""

import math

import numpy as np

from fastsmo._data.compensated import precise_combine
from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints


def exact_weights(matrix: Matrix, center: Floats | None, rows: Ints, coef: Floats) -> Floats:
    """coef @ (X[rows] - center), as if summed in twice float64's precision."""
    factors = np.zeros((1, matrix.n_rows))
    factors[0, rows] = coef
    w = precise_combine(matrix, factors, Team())[0, :-1]
    return w if center is None else w - math.fsum(coef) * center

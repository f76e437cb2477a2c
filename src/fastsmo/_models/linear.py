"""The highest-scoring of many linear outputs, in float32 wherever its bound proves that right."""

import numpy as np

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import UNIT32, Linear
from fastsmo._kernels.tiles import Tiles
from fastsmo._models.highest import highest
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints, Mask


def rough_winners(matrix: Matrix, W: Floats, intercepts: Floats, team: Team) -> tuple[Ints, Mask]:
    """For dense rows: each one's output, and whether it is proven to be the only highest."""
    kernel = Linear(center=np.zeros(matrix.n_columns))
    queries, weights = (kernel.prepare(side, team, False) for side in (matrix, Matrix(W)))
    tiles, size = Tiles(kernel, weights, queries, True, team), 64 * (1 + (1 << 14) // len(W))
    n, parts = matrix.n_rows, []
    for begin in range(0, n, size):
        scores = tiles.block(np.arange(len(W)), np.arange(begin, min(begin + size, n)))
        parts.append(highest(scores, intercepts))
    winners, leads = np.concatenate([w for w, _ in parts]), np.concatenate([d for _, d in parts])
    longest, largest = weights.norms.max(), np.abs(intercepts).max()
    in_range = kernel.suits_float32(queries, 0.0) & (1e-16 < longest < 1e16 and largest < 1e30)
    with np.errstate(all="ignore"):
        sizes = np.sqrt(queries.norms * longest)
        errors = UNIT32 * ((queries.roundings(True) + 2) * sizes + 3 * largest)
        return winners, in_range & (leads > 2 * errors + 1e-30)

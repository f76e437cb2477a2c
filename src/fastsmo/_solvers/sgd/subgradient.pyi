import numpy as np
from numpy.typing import NDArray

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

LEAST_SCALE: float

def stream_rows(
    matrix: Matrix,
    labels: Ints,
    cost: Floats,
    visits: Ints,
    positive: Ints,
    weights: Floats,
    sums: Floats | None,
    intercepts: Floats,
    scalars: Floats,
    schedule: tuple[float, float, float, float],
    seed: int | None,
    duals: NDArray[np.float32] | None,
    dual_weight: float,
    team: Team,
) -> None: ...
def hinge_losses(
    matrix: Matrix,
    labels: Ints,
    cost: Floats,
    positive: Ints,
    weights: Floats,
    intercepts: Floats,
    team: Team,
) -> Floats: ...

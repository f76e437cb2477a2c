from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

def stream_rows(
    matrix: Matrix,
    labels: Ints,
    cost: Floats,
    positive: Ints,
    weights: Floats,
    sums: Floats | None,
    intercepts: Floats,
    scalars: Floats,
    schedule: tuple[float, float, float, float],
    seed: int | None,
    team: Team,
) -> None: ...
def hinge_total(
    matrix: Matrix,
    labels: Ints,
    cost: Floats,
    positive: Ints,
    weights: Floats,
    intercepts: Floats,
    team: Team,
) -> float: ...

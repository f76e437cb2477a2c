from fastsmo._runtime.team import Team
from fastsmo._solvers.linear.problem import Problems
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

GROUP_SIZE: int

class DualDescent:
    passes: float
    def __init__(
        self, matrix: Matrix, problems: Problems, squared_norms: Floats, seed: int, team: Team
    ) -> None: ...
    def weights(self) -> Floats: ...
    def improve(self, goals: Floats, max_passes: float) -> None: ...
    def audit(self) -> Floats: ...

def padded_length(n_columns: int) -> int: ...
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

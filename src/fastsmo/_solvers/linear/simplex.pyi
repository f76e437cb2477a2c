from fastsmo._runtime.team import Team
from fastsmo._solvers.matrix import Matrix
from fastsmo._types import Floats, Ints

def project_rows(points: Floats) -> None: ...
def simplex_slopes(
    points: Floats, change: Floats, cost: Floats, distance: float
) -> tuple[float, float]: ...

class SimplexDescent:
    passes: float
    def __init__(
        self,
        matrix: Matrix,
        labels: Ints,
        k: int,
        cost: Floats,
        squared_norms: Floats,
        seed: int,
        team: Team,
    ) -> None: ...
    def weights(self) -> Floats: ...
    def improve(self, goals: Floats, max_passes: float) -> None: ...
    def audit(self) -> Floats: ...

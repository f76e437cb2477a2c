from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats

def survey(W: Floats, V: Floats, loss: Floats) -> Floats: ...
def solve_lasso(
    upper: Floats, damping: float, gradient: Floats, w: Floats, goal: float, team: Team
) -> None: ...
def sweep_factor(
    F: Matrix, gradient: Floats, w: Floats, goal: float, max_sweeps: int, team: Team
) -> float: ...

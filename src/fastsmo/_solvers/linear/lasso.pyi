from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats

def sweep_hessian(
    H: Floats, gradient: Floats, w: Floats, goal: float, max_sweeps: int
) -> float: ...
def sweep_factor(
    F: Matrix, gradient: Floats, w: Floats, goal: float, max_sweeps: int, team: Team
) -> float: ...

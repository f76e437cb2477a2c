from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.problem import Problems
from fastsmo._types import Floats, Ints

GROUP_SIZE: int

def group_size(single: bool) -> int: ...

class DualDescent:
    def __init__(
        self,
        matrix: Matrix,
        problems: Problems,
        squared_norms: Floats,
        single: bool,
        interleaved: bool,
        seed: int,
        team: Team,
    ) -> None: ...
    def start_from(self, alpha: Floats, W: Floats) -> None: ...
    def write_weights(self, W: Floats) -> Floats: ...
    def run(
        self, tol: float, max_passes: float, W: Floats, alpha: Floats, gaps: Floats, n_iter: Ints
    ) -> None: ...

from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats

class Smo:
    n_roundings: float
    travel: float
    def __init__(self, K: Evaluator, single: bool, shrinking: bool) -> None: ...
    def solve(
        self,
        problem: Dual,
        alpha: Floats,
        scores: Floats,
        mass: Floats,
        goal: float,
        max_steps: int,
    ) -> int: ...

from fastsmo._kernels.matrix import Evaluator
from fastsmo._solvers.dual.problem import Dual, DualState, Options
from fastsmo._types import Floats

STATUS: tuple[str, ...]

class SmallSolver:
    def __init__(self, K: Evaluator, options: Options, n_variables: int) -> None: ...
    def solve(self, problem: Dual, guess: Floats | None) -> DualState | None: ...

from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats, Ints

def assess(
    problem: Dual, alpha: Floats, scores: Floats, errors: Floats | None = None
) -> tuple[float, list[float], float]: ...
def open_rows(
    problem: Dual, alpha: Floats, scores: Floats, errors: Floats, goal: float
) -> Ints: ...
def snap(problem: Dual, alpha: Floats, limit: float) -> None: ...

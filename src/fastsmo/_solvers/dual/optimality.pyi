from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats, Ints

def assess(
    problem: Dual, alpha: Floats, scores: Floats
) -> tuple[float, list[float], float, float]: ...
def suspects(problem: Dual, alpha: Floats, scores: Floats, doubt: Floats, goal: float) -> Ints: ...

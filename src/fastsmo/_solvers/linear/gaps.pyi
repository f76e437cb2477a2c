from fastsmo._parallel.team import Team
from fastsmo._solvers.linear.problem import Problems
from fastsmo._types import Floats

def row_terms(
    problems: Problems,
    alpha: Floats,
    scores: Floats,
    lengths: Floats,
    score_error: Floats,
    team: Team,
) -> tuple[Floats, Floats, Floats]: ...

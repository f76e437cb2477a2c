from fastsmo._runtime.team import Team
from fastsmo._solvers.linear.problem import Problems
from fastsmo._types import Floats, Ints

class SmoothedLoss:
    residual: Floats
    pull: Floats
    change: Floats
    alpha_change: Floats
    band_change: Floats
    def __init__(self, problems: Problems, team: Team) -> None: ...
    def recenter(self, lines: Ints) -> None: ...
    def advance(self, live: Ints, steps: Floats, widths: Floats) -> Floats: ...
    def slopes(self, live: Ints, widths: Floats, steps: Floats) -> Floats: ...

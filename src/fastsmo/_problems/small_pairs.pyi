from fastsmo._problems.one_vs_one import Boundaries, Classes
from fastsmo._problems.two_classes import Price
from fastsmo._solvers.dual.small import SmallSolver
from fastsmo._types import Floats, Ints

def solve_pairs(
    solver: SmallSolver,
    classes: Classes,
    chosen: Ints,
    weights: Floats,
    price: Price,
    found: Boundaries,
    values: Floats | None,
    scores_all: bool,
) -> Ints: ...

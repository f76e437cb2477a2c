from fastsmo._solvers.linear.problem import Result
from fastsmo._types import Floats, Ints, Mask

class Continuation:
    def __init__(self, result: Result, widths: Floats, own_width: float, tol: float) -> None: ...
    def review(
        self,
        live: Ints,
        W: Floats,
        objective: Floats,
        row_gap: Floats,
        squared_gradient: Floats,
        n_iter: int,
    ) -> tuple[float, list[int]]: ...
    def adapt(
        self, live: Ints, steps: Floats, descent: Floats, squared_weights: Floats
    ) -> Mask | None: ...

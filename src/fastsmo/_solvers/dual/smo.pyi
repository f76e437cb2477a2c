from fastsmo._kernels.tiles import Tiles
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats

class RowCache: ...

class Smo:
    def __init__(
        self,
        tiles: Tiles,
        cache_bytes: int,
        spare_bytes: int,
        share: float,
        shrinking: bool,
        cache: RowCache | None = None,
    ) -> None: ...
    def solve(
        self, problem: Dual, alpha: Floats, scores: Floats, goal: float, max_steps: int
    ) -> int: ...

from fastsmo._kernels.tiles import Tiles
from fastsmo._types import Floats, Ints

LARGEST_PAIR: int

def solve_pairs(
    tiles: Tiles, rows: Ints, starts: Ints, bounds: Floats, pairs: Ints, goal: float
) -> tuple[Floats, Ints, Floats]: ...

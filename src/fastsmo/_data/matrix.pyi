from typing import Any

from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

class Matrix:
    X: Any
    n_rows: int
    n_columns: int
    n_values: int
    longest_row: int
    is_sparse: bool
    bias: float
    def __init__(self, X: Any) -> None: ...
    def as_float32(self) -> Matrix: ...
    def moments(self, team: Team, center: Floats | None = None) -> Floats: ...
    def dots(
        self,
        W: Floats,
        team: Team,
        where: Floats | None = None,
        out: Floats | None = None,
        separately: bool = False,
    ) -> Floats: ...
    def combine(self, factors: Floats, team: Team, squared: bool = False) -> Floats: ...
    def outer(
        self, factors: Floats, team: Team, columns: Ints | None = None, onto: Floats | None = None
    ) -> Floats: ...

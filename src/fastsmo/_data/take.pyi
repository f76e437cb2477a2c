from typing import Any

from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Ints

def take_rows(matrix: Matrix, rows: Ints, team: Team) -> Any: ...

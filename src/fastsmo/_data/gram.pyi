from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

def gram(matrix: Matrix, rows: Ints | slice, center: Floats | None, team: Team) -> Floats: ...

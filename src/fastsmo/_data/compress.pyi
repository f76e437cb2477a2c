from fastsmo._data.matrix import Matrix
from fastsmo._parallel.team import Team

def compressed(matrix: Matrix, team: Team) -> Matrix: ...

from fastsmo._runtime.team import Team
from fastsmo._solvers.matrix import Matrix

def compressed(matrix: Matrix, team: Team) -> Matrix: ...

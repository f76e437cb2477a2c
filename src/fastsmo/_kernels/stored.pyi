from fastsmo._kernels.values import Values
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

class Stored(Values):
    def __init__(self, array: Floats, places: Ints, single: bool, team: Team) -> None: ...

def survey(array: Floats, team: Team) -> tuple[float, float]: ...

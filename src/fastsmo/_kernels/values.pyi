from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

class Values:
    team: Team
    width: int
    single: bool
    value_cycles: float
    def times(self, target_ids: Ints, source_ids: Ints, coef: Floats) -> tuple[Floats, Floats]: ...
    def block(self, source_ids: Ints, target_ids: Ints) -> Floats: ...

from fastsmo._kernels.functions import KernelFunction, PlacedRows
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

KINDS: tuple[str, ...]

class Tiles:
    team: Team
    width: int
    single: bool
    def __init__(
        self,
        function: KernelFunction,
        sources: PlacedRows,
        targets: PlacedRows,
        single: bool,
        team: Team,
    ) -> None: ...
    def times(self, target_ids: Ints, source_ids: Ints, weights: Floats) -> Floats: ...
    def block(self, source_ids: Ints, target_ids: Ints) -> Floats: ...
    def expand(
        self, target_ids: Ints, weights: Floats | tuple[Ints, Ints, Floats], n_outputs: int
    ) -> Floats: ...

from fastsmo._kernels.functions import Kernel, KernelRows
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

class Expansion:
    def __init__(
        self,
        kernel: Kernel | None,
        vectors: KernelRows | Ints,
        coef: Floats,
        starts: Ints,
        single: bool,
        postings: tuple[Ints, Ints, Ints, Floats] | None = None,
    ) -> None: ...
    def values(self, queries: KernelRows, rows: Ints, intercepts: Floats, team: Team) -> Floats: ...
    def winners(
        self,
        queries: KernelRows,
        rows: Ints,
        intercepts: Floats,
        team: Team,
        bounds: Floats | None = None,
    ) -> Ints: ...

from fastsmo._kernels.functions import Kernel, KernelRows
from fastsmo._kernels.values import Values
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

PRODUCTS: tuple[str, ...]
LINKS: tuple[str, ...]
DENSE_TERMS: int
FAR_NORM: int

class Tiles(Values):
    def __init__(
        self, kernel: Kernel, sources: KernelRows, targets: KernelRows, single: bool, team: Team
    ) -> None: ...
    def square(
        self, ids: Ints, out: Floats, has_products: bool = False, skips: Ints | None = None
    ) -> None: ...

from fastsmo._data.matrix import Matrix
from fastsmo._kernels.functions import Kernel
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints

def exact_scores(
    kernel: Kernel | None,
    targets: Matrix,
    target_ids: Ints,
    sources: Matrix,
    source_ids: Ints,
    coef: Floats,
    team: Team,
) -> tuple[Floats, Floats, Floats]: ...

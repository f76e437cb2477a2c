from collections.abc import Callable

from fastsmo._types import Floats

def find_steps(
    slopes: Callable[[Floats], Floats],
    linear: Floats,
    quadratic: Floats,
    descent: Floats,
    longest: float = ...,
) -> Floats: ...

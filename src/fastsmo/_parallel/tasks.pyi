from collections.abc import Callable, Sequence
from typing import TypeVar

from fastsmo._parallel.team import Team

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

class Cancelled(BaseException): ...

def run_batch(
    team: Team,
    function: Callable[[_Item, Team], _Result],
    items: Sequence[_Item],
    queue: list[int],
    n_at_once: int,
    seats_for: Callable[[int], int],
    as_guest: Callable[..., None],
) -> list[_Result]: ...

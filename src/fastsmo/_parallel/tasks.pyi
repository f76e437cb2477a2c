from collections.abc import Callable, Sequence

from fastsmo._parallel.team import Team

class Cancelled(BaseException): ...

def run_batch[Item, Result](
    team: Team,
    function: Callable[[Item, Team], Result],
    items: Sequence[Item],
    queue: list[int],
    n_at_once: int,
    seats_for: Callable[[int], int],
    as_guest: Callable[..., None],
) -> list[Result]: ...

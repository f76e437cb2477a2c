"""Independent problems, side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import spread

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_tasks(
    team: Team,
    function: Callable[[Item, Team], Result],
    items: Sequence[Item],
    cycles: Sequence[float],
    most_at_once: int | None = None,
) -> list[Result]:
    """`function(item, own_team)` for each item, in the items' order.

    `cycles` estimates each item's work. One thread passes the same team for all its items.
    """
    n_workers = min(team.size, len(items), most_at_once or team.size)
    if team.on_round or sum(cycles) < 2e6:
        n_workers = 1
    return spread(lambda own: partial(_call, function, own), items, n_workers, team)


def _call(function: Callable[[Item, Team], Result], team: Team, item: Item) -> Result:
    return function(item, team)

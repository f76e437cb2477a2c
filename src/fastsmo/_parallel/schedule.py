"""Independent problems, side by side."""

import contextvars
import math
from collections.abc import Callable, Sequence
from typing import Any

from sklearn import config_context, get_config

from fastsmo import _tuning
from fastsmo._parallel.tasks import run_batch
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import one_blas_thread


def map_tasks[Item, Result](
    team: Team,
    function: Callable[[Item, Team], Result],
    items: Sequence[Item],
    cycles: Sequence[float],
    most_at_once: int | None = None,
) -> list[Result]:
    """`function(item, own_team)` for each item, in the items' order.

    `cycles` estimates each item's work, and the dearest begin first. A thread passes the same team
    for all its items, so that scratch memory can be kept by team: there are at most `most_at_once`
    teams, none larger than `team`. A task must use its own team only, and may map tasks on it.

    An error or Ctrl-C cancels the other tasks, and is raised once they have ended. With little
    work, or a watcher, the caller does the items in order on `team` itself.
    """
    total = sum(cycles)
    if not total >= _tuning.CYCLES_TO_MAP + _tuning.CYCLES_PER_TASK * len(items):
        return in_order(team, function, items)
    n_at_once = min(team.size, len(items), most_at_once or team.size)
    with one_blas_thread():  # with one thread too, or its sums would depend on `n_jobs`
        if n_at_once < 2 or team.on_round is not None:
            return in_order(team, function, items)
        context, config = contextvars.copy_context(), get_config()

        def seats_for(index: int) -> int:
            share = max(1 / n_at_once, cycles[index] / total)
            return math.ceil(team.size * min(1, _tuning.SEATS_PER_THREAD * share))

        def as_guest(work: Callable[..., None], *arguments: Any) -> None:
            # Each thread has its own scikit-learn settings, `np.errstate`, and maybe BLAS limit.
            with one_blas_thread(), config_context(**config):
                context.copy().run(work, *arguments)

        queue = sorted(range(len(items)), key=list(cycles).__getitem__, reverse=True)[::-1]
        return run_batch(team, function, items, queue, n_at_once, seats_for, as_guest)


def in_order[Item, Result](
    team: Team, function: Callable[[Item, Team], Result], items: Sequence[Item]
) -> list[Result]:
    """`map_tasks` for items that must take turns, each with the whole team."""
    results, outer = [], team.problems
    is_watched = team.on_round is not None and len(items) > 1
    try:
        for index, item in enumerate(items):
            if is_watched:
                team.problems = (*outer, (index, len(items)))
            results.append(function(item, team))
            team.check_in()
    finally:
        team.problems = outer
    return results

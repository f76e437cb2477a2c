"""Lend a task's team to the fits and predictions inside it.

scikit-learn's wrappers call `fit(X, y)`, which has no place for a team. A fit that made its own
would compete with the other tasks for the cores, and would not hear that they were cancelled.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fastsmo._parallel.schedule import map_tasks
from fastsmo._parallel.team import Team
from fastsmo._parallel.threads import thread_count


class Loan(NamedTuple):
    team: Team
    n_threads: int  # that all the tasks have between them
    process: int  # a forked child has none of them


class _ThisThread(threading.local):
    loan: Loan | None = None


_this_thread = _ThisThread()


def _loan() -> Loan | None:
    loan = _this_thread.loan
    return loan if loan and loan.process == os.getpid() else None


@contextmanager
def team_for(n_jobs: int | None, is_private: bool = False) -> Iterator[Team]:
    """The team on loan to this thread, unless more threads or a team of one's own are wanted."""
    loan = _loan()
    if loan and not is_private and (n_jobs is None or thread_count(n_jobs) <= loan.n_threads):
        yield loan.team
        return
    with Team(loan.n_threads if loan and n_jobs is None else thread_count(n_jobs)) as team:
        team.on_poll = loan.team.check_in if loan else None
        yield team


def map_fits[Item, Result](
    team: Team,
    function: Callable[[Item, Team], Result],
    items: Sequence[Item],
    cycles: Sequence[float],
) -> list[Result]:
    """`map_tasks`, with each task's team on loan to whatever the task calls. A lone task
    keeps the threads of BLAS."""
    n_threads = count_threads(team)

    def lend(item: Item, own: Team) -> Result:
        before, _this_thread.loan = _this_thread.loan, Loan(own, n_threads, os.getpid())
        try:
            return function(item, own)
        finally:
            _this_thread.loan = before

    return map_tasks(team, lend, items, cycles if len(items) > 1 else [0.0] * len(items))


def count_threads(team: Team) -> int:
    """Those of the whole call that `team` works for."""
    loan = _loan()
    return loan.n_threads if loan and loan.team is team else team.size

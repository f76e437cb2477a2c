"""Show a fit's progress, and pass it on to scikit-learn's callbacks."""

import copy
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastsmo._estimators.callbacks import FitTasks, has_callbacks
from fastsmo._parallel.lending import team_for
from fastsmo._parallel.team import Team
from fastsmo._types import Data

BAR_WIDTH = 24


class Bar:
    """One line that rewrites itself, in terminals and notebooks alike."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.started = time.monotonic()
        self.drawn = -math.inf
        self.length = 0

    def draw(self, fraction: float, detail: str, last: bool = False) -> None:
        now = time.monotonic()
        if last or now - self.drawn > 0.1:
            self.drawn = now
            bar = ("#" * int(BAR_WIDTH * fraction)).ljust(BAR_WIDTH, ".")
            line = f"{self.title} [{bar}] {fraction:4.0%} {detail}, {now - self.started:.1f} s"
            print("\r" + line.ljust(self.length), end="\n" * last, file=sys.stderr, flush=True)
            self.length = len(line)


class Watcher:
    """Follows a solver round by round. A fit is a sequence of problems, each with its own gap."""

    def __init__(self, estimator: Any, tasks: FitTasks | None, team: Team) -> None:
        self.tasks, self.team = tasks, team
        self.bar = Bar(type(estimator).__name__) if estimator.verbose else None
        self.tol = estimator.tol or 1e-6
        self.problems = team.problems
        self.first_gap, self.least_gap = math.nan, 0.0
        self.fraction = 0.0

    def __call__(self, gap: float) -> bool:
        if math.isnan(self.first_gap) or self.problems != self.team.problems:
            self.problems = self.team.problems
            self.first_gap, self.least_gap = max(gap, 1.0), math.inf
        self.least_gap = min(self.least_gap, max(gap, 0.0))
        self.draw()
        return bool(self.tasks and self.tasks.end_round(lambda: self.team.so_far("attributes")))

    def draw(self, last: bool = False) -> None:
        if self.bar is None:
            return
        gap, done = self.least_gap, 1.0
        if not last and (fraction := self.team.so_far("fraction")) is not None:
            done = fraction
        elif gap >= self.first_gap:
            done = float(gap <= self.tol)
        elif gap > self.tol:  # gaps close geometrically, so the bar runs on a logarithmic scale
            done -= math.log(gap / self.tol) / math.log(self.first_gap / self.tol)
        if not last or self.team.halted:
            for index, count in reversed(self.problems):
                done = (index + done) / count
        self.fraction = max(self.fraction, done)
        detail = f"gap {gap:.1e} -> tol {self.tol:g}"
        if self.problems:
            index, count = self.problems[0]
            detail += f", problem {index + 1}/{count}"
        self.bar.draw(self.fraction, detail, last)

    def close(self) -> None:
        self.draw(last=True)
        if self.tasks:
            self.tasks.end_fit()


@contextmanager
def fitting(estimator: Any, X: Data, y: Data, sample_weight: Data) -> Iterator[Team]:
    """The team for one fit, watched if the estimator is verbose or has callbacks."""
    tasks = FitTasks(estimator, X, y, sample_weight) if has_callbacks(estimator) else None
    is_watched = bool(tasks or estimator.verbose)
    with team_for(estimator.n_jobs, is_watched) as team:
        team.on_round = watcher = Watcher(estimator, tasks, team) if is_watched else None
        yield team
    if watcher:
        watcher.close()


def offer_models(estimator: Any, team: Team, publish: Callable[[Any, Any], None]) -> None:
    """Let callbacks have the model of each round: `publish(a copy of the estimator, the state)`."""

    def attributes() -> dict[str, Any] | None:
        if (state := team.so_far("state")) is None:
            return None
        publish(model := copy.copy(estimator), state)
        return vars(model)

    team.follow("attributes", attributes)

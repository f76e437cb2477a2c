"""Count the fits that are done, on whichever thread."""

import threading
from typing import Any

from fastsmo._estimators.progress import Bar


class Progress:
    """Draws a bar if `title` is set, and tells the callbacks of `owner`, if it has a `context`."""

    def __init__(
        self, title: str | None, total: int, owner: Any = None, context: Any = None
    ) -> None:
        self.bar = Bar(title) if title else None
        self.total, self.done, self.owner, self.context = total, 0, owner, context
        self.lock = threading.Lock()

    def advance(self, n_fits: int = 1) -> None:
        with self.lock:
            self.done += n_fits
            for _ in range(n_fits if self.context else 0):
                task = self.context.subcontext(task_name="fit")
                task.call_on_fit_task_begin(estimator=self.owner)
                task.call_on_fit_task_end(estimator=self.owner)
            if self.bar:
                detail = f"{self.done}/{self.total} fits"
                self.bar.draw(self.done / self.total, detail, last=self.done == self.total)

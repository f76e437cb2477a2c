"""How many threads to use, and how independent problems are spread over them."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastsmo._parallel.team import Team

Item = TypeVar("Item")
Result = TypeVar("Result")
Watcher = Callable[[float], bool]  # takes the gap after a round; true asks the solver to stop
MAX_THREADS = 256


@functools.cache
def _pools(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())  # knows about affinity and container limits


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 are every core that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    # scikit-learn's OpenMP runtime is where OMP_NUM_THREADS, threadpoolctl and joblib's
    # workers all leave their limits.
    limits = [pool.num_threads for pool in _pools("openmp").lib_controllers]
    return max(1, min([_cores(), *limits]) + 1 + int(n_jobs or -1))


class _BlasLimit:
    """Holds BLAS to one thread: its idle threads spin against ours, and its sums depend on
    their number. The limit is process-wide, so its users are counted."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limit = _pools("blas").limit(limits=1)
                self.let_go()
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.restore_original_limits()
                    self.let_go()

    def let_go(self) -> None:
        # threadpoolctl obeys only the thread that set the last limit, until that thread leaves a
        # `with` block; and the last user need not be the first.
        with _pools("blas").limit(limits=None):
            pass


one_blas_thread = _BlasLimit()


def _reset_after_fork() -> None:
    _cores.cache_clear()
    one_blas_thread.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def spread(
    make_worker: Callable[[Team], Callable[[Item], Result]],
    items: Sequence[Item],
    n_workers: int,
    team: Team,
) -> list[Result]:
    """Run every item on one of `n_workers` workers, which divide `team`'s threads among them.

    The calling thread is one of the workers, so it hears Ctrl-C; any error cancels the rest.
    """
    if n_workers <= 1:
        return list(map(make_worker(team), items))
    queue = deque(enumerate(items))
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []

    def raise_if_cancelled() -> None:
        team.check_in()
        if errors:
            raise CancelledError

    def work() -> None:
        try:
            with Team(team.size // n_workers) as own:
                own.on_poll = raise_if_cancelled
                worker = make_worker(own)
                for index, item in _drain(queue):
                    results[index] = worker(item)
        except BaseException as error:
            errors.append(error)
            queue.clear()

    with one_blas_thread(), ThreadPoolExecutor(n_workers - 1, "fastsmo") as executor:
        try:
            futures = [executor.submit(work) for _ in range(n_workers - 1)]
            work()
            for future in futures:
                future.result()
        except BaseException as error:
            errors.append(error)
            queue.clear()
    if errors:
        try:
            raise errors[0]
        finally:
            errors.clear()  # or the traceback's frames would keep the solvers' memory in a cycle
    return results


def _drain(queue: deque[Item]) -> Iterator[Item]:
    while True:
        try:
            yield queue.popleft()
        except IndexError:
            return

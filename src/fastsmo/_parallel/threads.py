"""How many threads to use, and how BLAS is kept from adding its own."""

import functools
import os
import sys
import threading
from typing import Any, NamedTuple

import joblib
from threadpoolctl import LibController, ThreadpoolController

Limits = list[tuple[LibController, int]]
MAX_THREADS = 256


class Libraries(NamedTuple):
    openmp: list[LibController]
    thread_blas: list[LibController]  # whose limits are per thread
    process_blas: list[LibController]
    none: ThreadpoolController


@functools.cache
def _libraries() -> Libraries:
    controller = ThreadpoolController()
    blas = controller.select(user_api="blas").lib_controllers
    per_thread = controller.select(internal_api="mkl").lib_controllers
    if sys.platform != "win32":  # where OpenMP's limit is the process's
        openblas = controller.select(internal_api="openblas")
        per_thread += openblas.select(threading_layer="openmp").lib_controllers
    return Libraries(
        controller.select(user_api="openmp").lib_controllers,
        per_thread,
        [library for library in blas if library not in per_thread],
        controller.select(user_api=[]),
    )


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count(only_physical_cores=True))  # or what affinity or a container allows


def _allowed_threads() -> int:
    # scikit-learn's OpenMP runtime is where OMP_NUM_THREADS, threadpoolctl and joblib's
    # workers all leave their limits.
    allowed = _cores()
    for library in _libraries().openmp:
        allowed = min(allowed, library.num_threads)
    return allowed


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 are every physical core that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    allowed = one_blas_thread.this_thread.allowed or _allowed_threads()
    return max(1, min(allowed, MAX_THREADS) + 1 + int(n_jobs or -1))


def _limit_to_one(libraries: list[LibController]) -> Limits:
    before = [(library, count) for library in libraries if (count := library.num_threads) != 1]
    _set_limits([(library, 1) for library, _ in before])
    return before


def _set_limits(limits: Limits) -> None:
    if limits:
        # threadpoolctl obeys only the thread that set the last limit, until that thread leaves a
        # `with` block; and the last user need not be the first.
        with _libraries().none.limit():
            for library, count in limits:
                library.set_num_threads(count)


class _ThreadState(threading.local):
    depth = 0
    allowed = 0  # what `_allowed_threads` said before BLAS was limited, if that can change it
    before: Limits


class _BlasLimit:
    """`with one_blas_thread():` holds BLAS to one thread.

    Its idle threads spin against ours, and its sums depend on their number. A limit that is per
    thread is set and restored by each thread; one of the process, by the first and the last.
    """

    def __init__(self) -> None:
        self.this_thread = _ThreadState()
        self.lock = threading.RLock()
        self.n_threads = 0
        self.before: Limits = []

    def __call__(self) -> "_BlasLimit":
        return self

    def __enter__(self) -> None:
        state = self.this_thread
        if not state.depth:
            libraries = _libraries()
            state.allowed = _allowed_threads() if libraries.thread_blas else 0
            state.before = _limit_to_one(libraries.thread_blas)
            with self.lock:
                if not self.n_threads:
                    self.before = _limit_to_one(libraries.process_blas)
                self.n_threads += 1
        state.depth += 1

    def __exit__(self, *error: Any) -> None:
        state = self.this_thread
        state.depth -= 1
        if not state.depth:
            state.allowed = 0
            self.leave(1)
            _set_limits(state.before)

    def leave(self, n_threads: int) -> None:
        with self.lock:
            self.n_threads -= n_threads
            if n_threads and not self.n_threads:
                _set_limits(self.before)


one_blas_thread = _BlasLimit()


def _reset_after_fork() -> None:
    _cores.cache_clear()
    limit = one_blas_thread
    limit.lock = threading.RLock()
    limit.leave(limit.n_threads - bool(limit.this_thread.depth))  # the other threads are gone


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: one_blas_thread.lock.acquire(),
        after_in_parent=lambda: one_blas_thread.lock.release(),
        after_in_child=_reset_after_fork,
    )

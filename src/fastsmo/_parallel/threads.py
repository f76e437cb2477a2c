"""How many threads to use, and how BLAS is kept from adding its own."""

import functools
import os
import sys
import threading
from collections.abc import Sequence
from typing import NamedTuple

import joblib
from threadpoolctl import LibController, ThreadpoolController

from fastsmo._parallel.guard import Guard

Limits = Sequence[tuple[LibController, int]]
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
    allowed = _blas.this_thread.allowed or _allowed_threads()
    return max(1, min(allowed, MAX_THREADS) + 1 + int(n_jobs or -1))


def _above_one(libraries: list[LibController]) -> Limits:
    return [(library, count) for library in libraries if (count := library.num_threads) != 1]


def _set_limits(limits: Limits, count: int | None = None) -> None:
    if limits:
        # threadpoolctl obeys only the thread that set the last limit, until that thread leaves a
        # `with` block; and the last user need not be the first.
        with _libraries().none.limit():
            for library, own in limits:
                library.set_num_threads(count or own)


class _ThreadState(threading.local):
    allowed = 0  # what `_allowed_threads` said before BLAS was limited, if that can change it
    before: Limits = ()


class _BlasLimit:
    """Holds BLAS to one thread: its idle threads spin against ours, and its sums depend on their
    number. A limit that is per thread is set and restored by each thread; one of the process, by
    the first and the last."""

    def __init__(self) -> None:
        self.this_thread = _ThreadState()
        self.lock = threading.RLock()
        self.holders: set[int] = set()
        self.before: Limits = ()

    def acquire(self) -> None:
        state, libraries = self.this_thread, _libraries()
        if libraries.thread_blas:
            state.allowed, state.before = _allowed_threads(), _above_one(libraries.thread_blas)
            _set_limits(state.before, 1)
        with self.lock:
            if not self.holders:
                self.before = _above_one(libraries.process_blas)
                _set_limits(self.before, 1)
            self.holders.add(threading.get_ident())

    def release(self) -> None:
        state = self.this_thread
        self.forget({threading.get_ident()})
        _set_limits(state.before)
        state.allowed, state.before = 0, ()

    def forget(self, threads: set[int]) -> None:
        with self.lock:
            self.holders -= threads
            if not self.holders:
                _set_limits(self.before)
                self.before = ()


_blas = _BlasLimit()
one_blas_thread = Guard(_blas.acquire, _blas.release)


def _reset_after_fork() -> None:
    _cores.cache_clear()
    _blas.lock = threading.RLock()
    _blas.forget(_blas.holders - {threading.get_ident()})  # the other threads are gone


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _blas.lock.acquire(),
        after_in_parent=lambda: _blas.lock.release(),
        after_in_child=_reset_after_fork,
    )

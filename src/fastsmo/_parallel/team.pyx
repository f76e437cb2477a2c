"""A leader and its helpers, sharing jobs that last as little as 10 microseconds."""
cimport cython
from cpython.exc cimport PyErr_CheckSignals

from fastsmo._parallel.pool cimport Pool, now

from fastsmo import _tuning

cdef double POLL_SECONDS = _tuning.POLL_SECONDS
cdef double CYCLES_TO_SHARE = _tuning.CYCLES_TO_SHARE
cdef double CYCLES_TO_START = _tuning.CYCLES_TO_START


@cython.final
cdef class Team:
    """Up to `size` threads, led by the one that uses it. A context manager."""

    def __init__(self, int64_t size=1):
        self.size = size
        self.problems = ()
        self.last_poll = now()

    def __enter__(self):
        self.is_open = True
        return self

    def __exit__(self, *error):
        self.is_open = False
        self.on_poll = self.on_round = self.followed = None
        if self.pool is not None and self.batch is None:
            pool, self.pool = self.pool, None
            (<Pool>pool).close()

    def check_in(self):
        """Give Ctrl-C and cancellation their turn."""
        self.poll()

    def follow(self, name, function):
        """Say how to get a result that is still in the making, in case that a watcher asks.

        Each layer builds its own from that of the layer below: a solver's "dual" or "weights", the
        "state" that `_solve` would return, and the fitted "attributes". None may change the fit.
        """
        if self.on_round is not None:
            self.followed = (self.followed or {}) | {name: function}

    def so_far(self, name):
        """That result as of the round just ended, or None if nothing offers it."""
        function = self.followed and self.followed.get(name)
        return function() if function else None

    def end_round(self, double gap):
        """Tell the watcher, if any, how far the solver has come."""
        self.report(gap)

    cdef int report(self, double gap) except -1 nogil:
        if self.on_round is not None and not self.halted:
            with gil:
                self.halted = self.on_round(gap)
        return self.poll()

    cdef int poll(self) except -1 nogil:
        if 0 <= now() - self.last_poll < POLL_SECONDS:
            return 0
        with gil:
            PyErr_CheckSignals()
            self.raise_if_cancelled()
        self.last_poll = now()
        return 0

    cdef int raise_if_cancelled(self) except -1:
        if self.batch is not None:
            self.batch.raise_if_cancelled()
        if self.on_poll is not None:
            self.on_poll()
        return 0

    cdef int run(self, Job job, void* context, int64_t n_chunks, double cycles) except -1 nogil:
        """Do every chunk of a job that takes about `cycles` in all."""
        cdef int64_t chunk
        cdef bint shared = self.size > 1 and n_chunks > 1 and cycles >= CYCLES_TO_SHARE
        if shared and self.pool is None:
            if self.credit + cycles < CYCLES_TO_START:
                self.credit += cycles
                shared = False
            else:
                with gil:
                    self.pool = Pool(self.size)
        if not shared:
            for chunk in range(n_chunks):
                job(context, chunk, 0)
                self.poll()
            return 0

        (<Pool>self.pool).offer(self.leader, job, context, n_chunks, self.size)
        try:
            self.credit = (<Pool>self.pool).call_helpers(min(self.size, n_chunks),
                                                         self.credit + cycles)
            while (<Pool>self.pool).lead(self.leader):
                self.poll()
        finally:
            (<Pool>self.pool).withdraw(self.leader)
        return 0

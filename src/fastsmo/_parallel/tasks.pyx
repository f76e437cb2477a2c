"""How the threads of a pool share tasks.

This is compiled because Ctrl-C can strike between any two lines of Python, and a thread that was
counted into a batch but never out would be awaited for ever. Here it strikes only inside tasks.
"""
import sys
from threading import Thread

cimport cython
from libc.stdint cimport int64_t

from fastsmo._parallel.pool cimport Pool
from fastsmo._parallel.team cimport Team


class Cancelled(BaseException):
    """Ends a task because another has failed. No `except Exception` holds it up."""


@cython.final
cdef class Batch:
    """The tasks of one `map_tasks`. Its leader is the thread that called; the rest are guests."""

    cdef Team team
    cdef object function, items, seats_for, as_guest
    cdef list queue                  # indices of the items not yet begun, the dearest last
    cdef list results, errors
    cdef int64_t n_guests, most_guests

    def raise_if_cancelled(self):
        if self.errors:
            raise Cancelled
        self.team.raise_if_cancelled()

    cdef bint is_open_to(self, Batch awaited):
        """Whether a thread that waits for `awaited`, or for nothing, may join.

        One that waits joins only what it waits for. Another task could keep it long after its own
        batch had ended, or want a lock or a team that it is using already.
        """
        if not self.queue or self.n_guests == self.most_guests:
            return False
        cdef Batch batch = self
        while batch is not awaited and batch is not None:
            batch = batch.team.batch
        return batch is awaited

    def work(self, TaskPool pool, int64_t thread, index):
        """Do the task `index`, and then others until none is left."""
        cdef Team own = Team(self.seats_for(index))
        own.pool, own.batch, own.leader = pool, self, thread
        try:
            pool.recruit()
            while index is not None:
                self.results[index] = self.function(self.items[index], own)
                own.poll()
                with pool.lock:
                    index = self.queue.pop() if self.queue else None
        finally:
            own.size, own.pool, own.batch = 1, None, None  # in case that a result has kept it


@cython.final
cdef class TaskPool(Pool):
    """A pool of Python threads, which take tasks before chunks."""

    cdef cython.pymutex lock         # guards these two, and the batches' queues and counts
    cdef list batches                # those running, the outermost first
    cdef dict idle                   # thread -> the batch that it waits for, or None
    cdef list threads

    def __cinit__(self, size):
        self.batches, self.idle, self.threads = [], {}, []

    cdef bint start(self, int64_t thread) except -1:
        if sys.is_finalizing():
            return False
        helper = Thread(target=self.serve, args=(thread, None), name="fastsmo", daemon=True)
        self.threads.append(helper)
        try:
            helper.start()
        except RuntimeError:  # the system has no more, or Python is exiting
            return False
        return True

    cdef int close(self) except -1:
        Pool.close(self)
        try:
            self.join()
        except BaseException:  # Ctrl-C; they are on their way out
            self.join()
            raise
        return 0

    cdef int join(self) except -1:
        for helper in self.threads:
            if helper.is_alive():
                helper.join()
        self.threads.clear()
        return 0

    cdef int lead_batch(self, Batch batch) except -1:
        index = batch.queue.pop()
        with self.lock:
            self.batches.append(batch)
        try:
            batch.work(self, batch.team.leader, index)
        except BaseException as error:
            self.cancel(batch, error)
        self.serve(batch.team.leader, batch)
        with self.lock:
            self.batches.remove(batch)
            self.idle.pop(batch.team.leader, None)
        return 0

    def serve(self, int64_t thread, Batch awaited):
        """Do tasks, or else chunks, until the guests have left `awaited`, or the pool is closed."""
        while not self.is_closed and (awaited is None or awaited.n_guests):
            if self.visit(thread, awaited):
                continue
            with nogil:
                self.help(thread)
            if awaited is not None and not awaited.errors:
                try:
                    awaited.team.poll()
                except BaseException as error:
                    self.cancel(awaited, error)

    cdef bint visit(self, int64_t thread, Batch awaited) except -1:
        """Be the guest of a batch, if there is one to join."""
        cdef Batch batch
        with self.lock:
            for batch in self.batches:
                if batch.is_open_to(awaited):
                    break
            else:
                self.idle[thread] = awaited
                return False
            self.idle.pop(thread, None)
            index = batch.queue.pop()
            batch.n_guests += 1
            self.n_leaders += 1
        try:
            batch.as_guest(batch.work, self, thread, index)
        except BaseException as error:
            self.cancel(batch, error)
        with self.lock:
            batch.n_guests -= 1
            self.n_leaders -= 1
        self.call(batch.team.leader)
        return True

    cdef int recruit(self) except -1:
        """Call one more thread, if a batch has room. It calls the next, so nobody waits long."""
        cdef Batch batch
        cdef bint has_room = False
        with self.lock:
            for batch in self.batches:
                has_room |= batch.is_open_to(None)
                for thread, awaited in self.idle.items():
                    if batch.is_open_to(awaited):
                        del self.idle[thread]
                        self.call(thread)
                        return 0
        return self.grow() if has_room else 0

    cdef int cancel(self, Batch batch, error) except -1:
        with self.lock:
            batch.errors.append(error)
            batch.queue.clear()
        return 0


def run_batch(Team team not None, function, items, list queue, n_at_once, seats_for, as_guest):
    """Return `function(item, own_team)` for the items, begun from the end of `queue`.

    A thread's team has `seats_for(index)` seats, by its first item. Threads other than the caller
    do their share inside `as_guest(work, *arguments)`.
    """
    cdef Batch batch = Batch()
    batch.team, batch.function, batch.items, batch.queue = team, function, items, queue
    batch.seats_for, batch.as_guest, batch.most_guests = seats_for, as_guest, n_at_once - 1
    batch.results, batch.errors = [None] * len(queue), []
    if not isinstance(team.pool, TaskPool):
        if team.pool is not None:
            (<Pool>team.pool).close()  # its threads cannot run Python
        team.pool = TaskPool(team.size)
    cdef TaskPool pool = team.pool
    pool.lead_batch(batch)
    try:
        if team.batch is None and not team.is_open:
            team.pool = None
            pool.close()
        for error in batch.errors:
            if isinstance(error, KeyboardInterrupt):  # or a caller that forgives errors goes on
                raise error
        if batch.errors:
            raise batch.errors[0]
    finally:
        batch.errors.clear()  # or the tracebacks' frames would keep the tasks' memory in a cycle
    return batch.results

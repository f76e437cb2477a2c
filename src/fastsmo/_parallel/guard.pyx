"""A context manager that Ctrl-C cannot leave half done, as it can one written in Python."""
from threading import local


cdef class Guard:
    """Calls `acquire` as a thread enters its outermost `with guard():`, and `release` as it leaves.

    `release` must undo any part of `acquire`, and bear being called again if it is interrupted.
    """

    cdef object acquire, release, this_thread

    def __init__(self, acquire, release):
        self.acquire, self.release, self.this_thread = acquire, release, local()

    def __call__(self):
        return self

    def __enter__(self):
        self.this_thread.depth = depth = getattr(self.this_thread, "depth", 0) + 1
        if depth == 1:
            try:
                self.acquire()
            except BaseException:
                self.__exit__()
                raise

    def __exit__(self, *error):
        self.this_thread.depth -= 1
        if not self.this_thread.depth:
            try:
                self.release()
            except BaseException:
                self.release()
                raise

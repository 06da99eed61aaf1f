"""`async with timeout(seconds)`. It is compiled because a server enters one for each request."""

cimport cython
from libc.math cimport INFINITY

from wakeloop.core.waker cimport Waker, function_waker
from wakeloop.ffi.csrc cimport wl_timer
from wakeloop.runtime.cancel cimport CancelScope
from wakeloop.runtime.runtime cimport require_runtime
from wakeloop.runtime.sleep cimport deadline_after, to_deadline, to_seconds
from wakeloop.runtime.timers cimport Timers

from asyncio import CancelledError

from wakeloop.tasks.spawn import current_task


@cython.final
cdef class TimeoutScope:
    """Cancels its block at a deadline, and raises TimeoutError in place of that cancellation."""

    cdef double seconds
    cdef double deadline  # Infinity is no limit.
    cdef CancelScope scope
    cdef Timers timers
    cdef wl_timer timer  # While this is set, its waker keeps the TimeoutScope alive.
    cdef bint is_open, has_expired

    def __cinit__(self, seconds):
        self.seconds = INFINITY if seconds is None else to_seconds(seconds, "timeout")
        self.deadline = INFINITY

    def when(self):
        """The deadline, as a time from `now()`, or None."""
        return None if self.deadline == INFINITY else self.deadline

    def expired(self):
        return self.has_expired

    def reschedule(self, when):
        """Move the deadline to a time from `now()`, or to None for no limit, from any thread.

        It does nothing once the scope has expired.
        """
        cdef double deadline = INFINITY if when is None else to_deadline(when, "reschedule")
        with cython.critical_section(self):
            if self.has_expired:
                return
            if not self.is_open:
                raise RuntimeError("a timeout can be moved only inside its block")
            self.deadline = deadline
        self.update_timer()

    async def __aenter__(self):
        task = current_task()
        if task is None or self.scope is not None:
            raise RuntimeError("a timeout scope can be entered once, and only inside a task")
        self.timers = require_runtime("timeout()").timers
        self.scope, self.is_open = CancelScope(task), True
        self.deadline = deadline_after(self.timers.clock.now(), self.seconds)
        self.update_timer()
        return self

    async def __aexit__(self, kind, error, traceback, /):
        with cython.critical_section(self):
            self.is_open = False
        self.update_timer()
        if self.scope.exit(error) and isinstance(error, CancelledError):
            raise TimeoutError("the block's deadline has passed") from error

    cdef int update_timer(self) except -1:
        """Another thread may move the deadline meanwhile, so repeat until the timer agrees."""
        cdef Waker waker
        cdef double deadline
        while True:
            deadline = self.wanted_deadline()
            self.timers.cancel(&self.timer)
            if deadline != INFINITY:
                waker = function_waker(self._expire)
                self.timers.wake_at(&self.timer, deadline, &waker.raw)
            if deadline == self.wanted_deadline():
                return 0

    cdef double wanted_deadline(self) noexcept:
        with cython.critical_section(self):
            return self.deadline if self.is_open else INFINITY

    def _expire(self):
        with cython.critical_section(self):
            # A timer also fires for a deadline that has just been moved, and as its loop closes.
            if not self.is_open or self.timers.closed or self.timers.clock.now() < self.deadline:
                return
            self.has_expired = True
        self.scope.cancel()

"""Time limits: `await timeout(seconds, awaitable)`, and `async with timeout(seconds)`.

Each looks once more at what it limits before it gives up. So a value that came in time still
arrives, however late the loop is in looking.
"""

cimport cython
from libc.math cimport INFINITY

from wakeloop.core.asyncio_bridge cimport is_cancelled_error
from wakeloop.core.await_iterator cimport finished
from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.csrc cimport wl_timer, wl_waker
from wakeloop.loop.task cimport current_task
from wakeloop.runtime.cancel cimport CancelScope, new_scope
from wakeloop.runtime.completion cimport Failure, raised
from wakeloop.runtime.ready_queue cimport Runnable
from wakeloop.runtime.runtime cimport require_runtime
from wakeloop.runtime.sleep cimport deadline_after, sleep_for, to_deadline, to_seconds
from wakeloop.runtime.timers cimport Timers
from wakeloop.tasks.combinator cimport Combinator, has_winner, is_cancellation

from wakeloop.core.errors import discard


@cython.final
cdef class TimeoutScope(Runnable):
    """Cancels its block at a deadline, and raises TimeoutError in place of that cancellation.

    Its timer queues it as a callback, so it runs after the I/O that the same turn has found.
    """

    cdef double seconds
    cdef double deadline  # Infinity is no limit.
    cdef CancelScope scope
    cdef Timers timers
    cdef wl_timer timer  # While this is set, it keeps the TimeoutScope alive.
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

    def __aenter__(self):
        task = current_task()
        if task is None or self.scope is not None:
            raise RuntimeError("a timeout scope can be entered once, and only inside a task")
        self.timers = require_runtime("timeout()").timers
        self.scope, self.is_open = new_scope(task, True), True
        self.deadline = deadline_after(self.timers.clock.now(), self.seconds)
        self.update_timer()
        return finished(self)

    def __aexit__(self, kind, error, traceback, /):
        with cython.critical_section(self):
            self.is_open = False
        self.update_timer()
        if self.scope.exit(error) and is_cancelled_error(error):
            raise TimeoutError("the block's deadline has passed") from error
        return finished(None)

    cdef int update_timer(self) except -1:
        """Another thread may move the deadline meanwhile, so repeat until the timer agrees."""
        cdef double deadline
        while True:
            deadline = self.wanted_deadline()
            self.timers.cancel(&self.timer)
            if deadline != INFINITY:
                self.timers.run_at(&self.timer, deadline, self)
            if deadline == self.wanted_deadline():
                return 0

    cdef double wanted_deadline(self) noexcept:
        with cython.critical_section(self):
            return self.deadline if self.is_open else INFINITY

    cdef int run(self) except -1:
        with cython.critical_section(self):
            # The block may have ended, or its deadline have moved, since the timer fired.
            if not self.is_open or self.timers.clock.now() < self.deadline:
                return 0
            self.has_expired = True
        return self.scope.cancel()


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Timeout(Combinator):
    cdef double seconds
    cdef Future deadline  # Not a child, so that polling the deadline needs no budget.
    cdef bint has_expired

    cdef object poll_children(self, const wl_waker* waker):
        cdef bint is_late = False
        if self.deadline is None:
            require_runtime("timeout()")
            self.deadline = sleep_for(self.seconds)
        if not self.has_expired:
            is_late = self.deadline.raw_poll(waker, None) is not RawPending
        outcome = self.poll_only_child()
        if is_late and outcome is RawPending:
            self.has_expired = True
            self.cancel_children(None, -1)
            outcome = self.poll_only_child()
        # An inner select may hold a value while its losers clean up. An outer one must wait for it.
        self.has_winner = has_winner(self.futures[0])
        if self.has_expired and self.cancellation is None and is_cancellation(outcome):
            error = TimeoutError(f"timed out after {self.seconds:g} s")
            error.__cause__ = (<Failure>outcome).error
            return raised(error)
        return outcome

    cdef list take_children(self):
        deadline, self.deadline = self.deadline, None
        if deadline is not None:
            deadline.raw_close()
        return Combinator.take_children(self)

    cdef str verdict(self):
        return "timed out" if self.has_expired else "in time" if self.cancellation is None else ""

    def __repr__(self):
        return f"timeout({self.seconds:g})"


def timeout(seconds, awaitable=...):
    """A future for the result of `awaitable`, if it comes within `seconds` of the first poll.

    Otherwise it is cancelled and waited for, and TimeoutError is raised. If it gives a result even
    so, that is returned, and so no message is lost.

    Cancelling this cancels `awaitable` in the same way. With no awaitable, it is a scope for
    `async with`. None is no limit.
    """
    if awaitable is ...:
        return TimeoutScope.__new__(TimeoutScope, seconds)
    cdef double limit
    try:
        limit = INFINITY if seconds is None else to_seconds(seconds, "timeout")
    except (TypeError, ValueError):
        discard(seconds)  # The arguments may be in the order of asyncio.wait_for().
        discard(awaitable)
        raise
    cdef list checked = check_awaitables((awaitable,), "timeout")
    cdef Timeout future = Timeout.__new__(Timeout)
    future.prepare(checked)
    future.seconds = limit
    return future

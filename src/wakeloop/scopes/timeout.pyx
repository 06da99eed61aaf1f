"""`async with timeout(seconds)`. It is compiled because a server enters one for each request."""

cimport cython

from wakeloop.aio.task cimport Task
from wakeloop.core.future cimport Future
from wakeloop.core.waker cimport Waker, function_waker
from wakeloop.runtime.runtime cimport require_runtime
from wakeloop.runtime.sleep cimport sleep_for, to_seconds

from asyncio import CancelledError
from functools import partial
from threading import RLock

from wakeloop.aio.spawn import current_task
from wakeloop.runtime.sleep import now
from wakeloop.scopes.task_group import settled_requests


@cython.final
cdef class TimeoutScope:
    """Cancels its block at a deadline, and raises TimeoutError in place of that cancellation."""

    cdef object seconds
    cdef object deadline
    cdef object task  # Only while the block runs.
    cdef Future timer
    cdef object lock  # On a worker, where another may fire the timer as the block ends.
    cdef Py_ssize_t requests  # To cancel the task, that were raised before this block.
    cdef Py_ssize_t requests_at_expiry  # Its own included.
    cdef bint was_entered, has_expired

    def __cinit__(self, seconds):
        self.seconds = None if seconds is None else to_seconds(seconds, "timeout")

    def when(self):
        """The deadline, as a time from `now()`."""
        return self.deadline

    def expired(self):
        return self.has_expired

    def reschedule(self, when):
        """Move the deadline to a time from `now()`, or to None for no limit."""
        seconds = None if when is None else to_seconds(when - now(), "reschedule")
        if self.task is None or self.has_expired:
            raise RuntimeError("a timeout can be moved only inside its block, until it expires")
        self.set_timer(seconds)
        self.deadline = when

    async def __aenter__(self):
        task = current_task()
        if task is None or self.was_entered:
            raise RuntimeError("a timeout scope can be entered once, and only inside a task")
        self.task, self.was_entered = task, True
        self.requests = task.cancelling() and settled_requests(task)
        if self.seconds is not None:
            self.deadline = now() + self.seconds
            self.set_timer(self.seconds)
        return self

    async def __aexit__(self, kind, error, traceback, /):
        if self.lock is None:
            task, self.task = self.task, None
        else:
            with self.lock:
                task, self.task = self.task, None
        self.set_timer(None)
        if not self.has_expired or task is None:
            return
        if type(task) is Task and not isinstance(error, CancelledError):
            self.take_back_own_request(task)
        elif task.uncancel() <= self.requests and isinstance(error, CancelledError):
            raise TimeoutError("the block's deadline has passed") from error

    cdef int take_back_own_request(self, Task task) except -1:
        """A request that is waiting to be raised must stay, if it came after this scope's."""
        with cython.critical_section(task):
            if task.unraised == 1 and task.cancel_requests > self.requests_at_expiry:
                task.cancel_requests -= 1
            else:
                task.uncancel()
        return 0

    cdef int set_timer(self, seconds) except -1:
        cdef Future timer = None if seconds is None else sleep_for(seconds)
        cdef Waker waker
        with cython.critical_section(self):
            earlier, self.timer = self.timer, timer
        if earlier is not None:
            earlier.raw_close()
        if timer is not None:
            if require_runtime("timeout()").on_worker and self.lock is None:
                self.lock = RLock()
            waker = function_waker(partial(_expire, self, timer))
            timer.raw_poll(&waker.raw, None)
        return 0


def _expire(TimeoutScope scope not None, timer):
    with scope.lock or RLock():
        task = scope.task
        # A closing executor wakes every timer.
        if task is not None and timer is scope.timer and not task.get_loop().is_closed():
            scope.has_expired, scope.requests_at_expiry = True, task.cancelling() + 1
            task.cancel()

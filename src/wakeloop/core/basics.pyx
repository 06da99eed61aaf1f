"""The smallest futures: `ready`, `pending`, `yield_now` and `poll_fn`."""

cimport cython

from wakeloop.core.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref
from wakeloop.core.future cimport NativeFuture
from wakeloop.core.poll cimport NotReady, from_poll
from wakeloop.core.waker cimport Context, Waker, adopt_waker, context_for


@cython.final
@cython.trashcan(True)
cdef class ReadyFuture(NativeFuture):
    cdef object value

    cdef object shortcut(self):
        value, self.value = self.value, None
        return value

    cdef object step(self, const wl_waker* waker, Context cx):
        return self.shortcut()

    def __repr__(self):
        return "ready()"


def ready(value):
    """A future that has `value` at its first poll."""
    cdef ReadyFuture future = ReadyFuture.__new__(ReadyFuture)
    future.value = value
    return future


@cython.final
cdef class PendingFuture(NativeFuture):
    cdef Waker waker  # Never woken. Keeping it shows that the wait is meant.

    cdef object step(self, const wl_waker* waker, Context cx):
        self.waker = adopt_waker(wl_waker_clone(waker))
        return NotReady

    cdef int release(self) except -1:
        self.waker = None
        return 0

    def __repr__(self):
        return "pending()"


def pending():
    """A future that never finishes."""
    return PendingFuture.__new__(PendingFuture)


@cython.final
cdef class YieldNow(NativeFuture):
    cdef bint yielded

    cdef object step(self, const wl_waker* waker, Context cx):
        if self.yielded:
            return None
        self.yielded = True
        wl_waker_wake_by_ref(waker)
        return NotReady

    def __repr__(self):
        return "yield_now()"


def yield_now():
    """A future that wakes itself and is pending once, which lets every other ready task run."""
    return YieldNow.__new__(YieldNow)


@cython.final
@cython.trashcan(True)
cdef class PollFn(NativeFuture):
    cdef object function

    cdef object step(self, const wl_waker* waker, Context cx):
        function = self.function
        return from_poll(function(context_for(waker) if cx is None else cx), function)

    def __repr__(self):
        return f"poll_fn({self.function!r})"


def poll_fn(function):
    """A future whose `poll(cx)` is `function(cx)`."""
    if not callable(function):
        raise TypeError(f"poll_fn() needs a function that takes cx, not {function!r}")
    cdef PollFn future = PollFn.__new__(PollFn)
    future.function = function
    return future

"""The smallest futures: `ready`, `pending`, `yield_now` and `poll_fn`."""

cimport cython
from cpython.object cimport PyObject

from wakeloop.core.await_iterator cimport AwaitIterator
from wakeloop.core.awaiter cimport awaiter_for
from wakeloop.core.future cimport BuiltinFuture, MustAwait
from wakeloop.core.poll cimport RawPending, from_poll
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.core.waker cimport Context, Waker, adopt_waker, context_for
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref
from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level
from wakeloop.ffi.recycle cimport keep_spare, take_spare


@cython.final
@cython.trashcan(True)
cdef class ReadyFuture(BuiltinFuture):
    cdef object value

    cdef object do_poll_now(self):
        value, self.value = self.value, None
        return value

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        return self.do_poll_now()

    def __repr__(self):
        return "ready()"


def ready(value):
    """A future that has `value` at its first poll."""
    cdef ReadyFuture future = ReadyFuture.__new__(ReadyFuture)
    future.value = value
    return future


@cython.final
cdef class PendingFuture(MustAwait):
    cdef Waker waker  # Never woken. With no waker out, the wait would be a LostWakeError.

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        self.waker = adopt_waker(wl_waker_clone(waker))
        return RawPending

    cdef int do_close(self) except -1:
        self.waker = None
        return 0

    def __repr__(self):
        return "pending()"


def pending():
    """A future that never finishes."""
    return PendingFuture.__new__(PendingFuture)


@cython.final
cdef class YieldNow(MustAwait):
    cdef bint yielded

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        if self.yielded:
            return None
        self.yielded = True
        wl_waker_wake_by_ref(waker)
        return RawPending

    def __await__(self):
        # Every driver reschedules a task that makes a bare `yield`, so no awaiter is needed.
        cdef Budget* budget = &this_thread().budget
        if self.yielded or self.finished or not budget.enforced or budget.skip_poll_now:
            return awaiter_for(self)
        self.finished = True
        keep_spare(&spare_yield, self)
        return BareYield.__new__(BareYield)

    def __repr__(self):
        return "yield_now()"


@cython.final
cdef class BareYield(AwaitIterator):
    """What `(yield)` does in a generator, without the cost of a generator."""

    def __next__(self):
        if self.has_yielded:
            raise StopIteration
        self.has_yielded = True


cdef PyObject* spare_yield = NULL


def yield_now():
    """A future that wakes itself and is pending once, which lets every other ready task run."""
    cdef YieldNow future = <YieldNow>take_spare(&spare_yield)
    if future is None:
        future = YieldNow.__new__(YieldNow)
    future.yielded = future.finished = future.was_polled = False
    return future


@cython.final
@cython.trashcan(True)
cdef class PollFn(BuiltinFuture):
    cdef object function

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        function = self.function
        wl_enter_level(" while polling nested futures")
        try:
            return from_poll(function(context_for(waker) if cx is None else cx), function)
        finally:
            wl_leave_level()

    cdef str culprit(self):
        return repr(self)

    def __repr__(self):
        return f"poll_fn({self.function!r})"


def poll_fn(function):
    """A future whose `poll(cx)` is `function(cx)`."""
    if not callable(function):
        raise TypeError(f"poll_fn() needs a function that takes cx, not {function!r}")
    cdef PollFn future = PollFn.__new__(PollFn)
    future.function = function
    return future

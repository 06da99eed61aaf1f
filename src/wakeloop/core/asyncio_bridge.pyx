"""Between wakers and asyncio's done-callbacks, in both directions and on any loop.

A *stock* task is one of asyncio's own. `StockAwaiter` lets it await our futures, with wakers from
an `AsyncioBridge`. The other way round, `DoneWaker` wakes a waker when an asyncio future is done.

A wake, from any thread, does no more than schedule the task's callback. The poll happens as the
task resumes: were it made in the callback, a cancellation could come between and lose the value.
"""

cimport cython
from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from wakeloop.core.await_iterator cimport AwaitIterator
from wakeloop.core.thread_state cimport FULL_BUDGET, Budget, this_thread
from wakeloop.core.waker cimport Context, Waker, adopt_waker, function_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone

import weakref
from asyncio import CancelledError
from asyncio import _get_running_loop as running_loop
from asyncio import get_running_loop, iscoroutine, isfuture

__all__ = ["iscoroutine", "isfuture", "running_loop"]

cdef object cancelled_error_type = CancelledError


cdef bint is_cancelled_error(error) noexcept:
    return PyObject_TypeCheck(error, <PyTypeObject*>cancelled_error_type)


cdef object cancelled_error(message):
    return cancelled_error_type() if message is None else cancelled_error_type(message)


cdef class StockAwaiter(AwaitIterator):
    """The half of `Awaiter` that passes for an asyncio future, so that a stock task can wait on it.

    That task knows nothing of polling. So the awaiter polls itself, each time it is resumed.
    """

    # `Awaiter` fills these three in.

    cdef bint poll(self, const wl_waker* waker, Context cx) except -1:
        raise NotImplementedError

    cdef bint begin_cancel(self, message) except -1:
        raise NotImplementedError

    cdef int lose_wake(self) except -1:
        raise NotImplementedError

    cdef int poll_for_stock_task(self) except -1:
        cdef AsyncioBridge bridge = self.bridge
        if bridge is None:
            raise RuntimeError(
                f"a coroutine was resumed while it waits on {self.future!r}, which nobody has "
                "polled: drive it with wakeloop.run(), asyncio or wakeloop.into_future()"
            )
        cdef Budget* budget = &this_thread().budget
        cdef Context cx = Context(bridge.begin_poll())
        cdef bint enforced = budget.enforced
        if not enforced:
            budget.left = FULL_BUDGET
        budget.enforced = True
        cdef bint ready = self.poll(&cx.waker.raw, cx)
        budget.enforced = enforced
        cx = None
        if not ready and bridge.wake_is_lost():
            self.lose_wake()
        return 0

    cdef int return_request(self) except -1:
        """The future has ended without raising the task's cancellation, if there was one."""
        if self.bridge.request is not None:
            this_thread().budget.left = 0  # So that even a ready future makes the next await wait.
            task, delivered, message = self.bridge.request
            cancel_stock_again(task, delivered, message)
        return 0

    def get_loop(self):
        return running_loop()

    def add_done_callback(self, callback, *, context=None):
        with cython.critical_section(self):
            if self.bridge is None:
                self.bridge = AsyncioBridge()
            self.bridge.park(callback, self, context)

    def done(self):
        """Whether the task is about to be resumed."""
        return self.bridge is not None and self.bridge.woken

    def cancelled(self):
        return False

    def cancel(self, msg=None):
        # If this returns False, the task throws CancelledError in once it is woken.
        cdef AsyncioBridge bridge = self.bridge
        if bridge is None:
            return False
        cdef bint winds_down = self.begin_cancel(msg)
        if winds_down:
            bridge.note_request(msg)
        bridge.wake()
        return winds_down


@cython.final
cdef class BridgeWaker:
    """The function that all of a bridge's wakers call. A weak reference to it finds a lost wake."""

    cdef AsyncioBridge bridge
    cdef object __weakref__

    def __call__(self):
        self.bridge.wake()

    def __repr__(self):
        return "<an asyncio.Task>"


@cython.final
cdef class AsyncioBridge:
    """One `await` of a wakeloop future by a stock task."""

    def __cinit__(self):
        self.loop = get_running_loop()
        self.woken = True  # The first poll needs no wake.

    cdef Waker begin_poll(self):
        cdef BridgeWaker shared
        new_reference, on_drop = weakref.ref, self._last_waker_dropped
        with cython.critical_section(self):
            self.woken = False
            shared = None if self.shared is None else self.shared()
            if shared is None:
                shared = BridgeWaker.__new__(BridgeWaker)
                shared.bridge = self
                self.shared = new_reference(shared, on_drop)
        return function_waker(shared)

    def _last_waker_dropped(self, shared):
        if self.parked is not None:
            self.wake()

    cdef bint wake_is_lost(self) except -1:
        # Read `woken` last: a waker on another thread can wake and then die between the two reads.
        with cython.critical_section(self):
            shared = self.shared
        return shared() is None and not self.woken

    cdef int park(self, callback, argument, context) except -1:
        with cython.critical_section(self):
            self.parked, self.callback = (callback, argument, context), callback
            if not self.woken and self.shared() is not None:
                return 0
            parked, self.parked = self.parked, None
        if parked is not None:
            self.loop.call_soon(callback, argument, context=context)
        return 0

    cdef int wake(self) except -1:
        with cython.critical_section(self):
            self.woken = True
            parked, self.parked = self.parked, None
        if parked is not None:
            callback, argument, context = parked
            try:
                self.loop.call_soon_threadsafe(callback, argument, context=context)
            except RuntimeError:
                if not self.loop.is_closed():
                    raise
        return 0

    cdef int note_request(self, message) except -1:
        """The future has taken on a request to cancel the task, and may not raise it."""
        task = getattr(self.callback, "__self__", None)
        if self.request is not None:
            self.request = task, self.request[1], message
        elif hasattr(task, "cancelling"):
            self.request = task, min(delivered_to_stock(task), task.cancelling() - 1), message
        return 0


# Rule 1 of runtime/cancel.pyx, for a stock task. It forgets a request once its future has taken it,
# so if a value comes in the request's place, the task has to be cancelled again.

# For each task that is to be cancelled again, how many of its requests it has had delivered.
cdef object delivered_counts = weakref.WeakKeyDictionary()


cdef Py_ssize_t delivered_to_stock(task) except -1:
    cdef Py_ssize_t requests = task.cancelling()
    return min(requests, delivered_counts.get(task, requests)) if requests else 0


cdef int cancel_stock_again(task, Py_ssize_t delivered, message) except -1:
    """Cancel the task once its step is over, unless the request has been taken back by then.

    A `cancel()` during the step would drop the task's result, and before 3.13 could not be undone.
    """
    delivered_counts[task] = min(delivered, delivered_counts.get(task, delivered))
    task.get_loop().call_soon(_repeat_request, task, message)
    return 0


def _repeat_request(task, message):
    if task.done():  # Its count stays, to tell whoever awaits it that the request comes back.
        return
    if delivered_to_stock(task) < task.cancelling():
        task.cancel(message)
        task.uncancel()  # The request is an old one, and is counted already.
    delivered_counts.pop(task, None)


@cython.final
cdef class DoneWaker:
    """Wakes the newest waker when an asyncio future is done. Only for that future's own loop."""

    def __cinit__(self, future):
        self.future = future
        future.add_done_callback(self)

    def __call__(self, future):
        with cython.critical_section(self):
            waker = self.waker
        if waker is not None:
            waker.wake_by_ref()

    cdef bint poll(self, const wl_waker* waker) except -1:
        """Whether the future is done."""
        cdef Waker copy = adopt_waker(wl_waker_clone(waker))
        with cython.critical_section(self):
            _dropped_after_the_lock, self.waker = self.waker, copy
        return self.future.done()

    cdef int close(self) except -1:
        with cython.critical_section(self):
            _dropped_after_the_lock, self.waker = self.waker, None
        self.future.remove_done_callback(self)
        return 0

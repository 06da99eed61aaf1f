cimport cython

from wakeloop.core.await_iterator cimport AwaitIterator
from wakeloop.core.waker cimport Context, Waker
from wakeloop.ffi.csrc cimport wl_waker


@cython.final
cdef class AsyncioBridge:
    cdef object loop
    cdef tuple parked  # (callback, argument, context), while the task waits.
    cdef object callback  # A method of the task.
    cdef tuple request  # The arguments for `cancel_stock_again`, once the task has been cancelled.
    cdef bint woken
    cdef object shared  # A weak reference to the BridgeWaker that every live waker shares.

    cdef Waker begin_poll(self)
    cdef bint wake_is_lost(self) except -1
    cdef int park(self, object callback, object argument, object context) except -1
    cdef int wake(self) except -1
    cdef int note_request(self, object message) except -1


cdef class StockAwaiter(AwaitIterator):
    cdef AsyncioBridge bridge  # None unless a stock task is waiting.

    cdef bint poll(self, const wl_waker* waker, Context cx) except -1
    cdef bint begin_cancel(self, object message) except -1
    cdef int lose_wake(self) except -1
    cdef int poll_for_stock_task(self) except -1
    cdef int return_request(self) except -1


@cython.final
cdef class DoneWaker:
    cdef object future
    cdef Waker waker
    cdef readonly bint _passes_cancel  # A cancellation of the waiting task goes on to the future.

    cdef bint poll(self, const wl_waker* waker) except -1
    cdef int close(self) except -1


cdef Py_ssize_t delivered_to_stock(object task) except -1
cdef int cancel_stock_again(object task, Py_ssize_t delivered, object message) except -1
cdef bint is_cancelled_error(object error) noexcept
cdef object cancelled_error(object message)

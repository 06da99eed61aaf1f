cimport cython
from cpython.object cimport PyObject

from wakeloop.core.asyncio_bridge cimport StockAwaiter
from wakeloop.core.thread_state cimport ThreadState
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport PYGEN_ERROR, PySendResult
from wakeloop.ffi.csrc cimport wl_waker


cdef class Pollable:
    # A future stores one waker. Two tasks that polled it would evict each other's for ever.
    cdef bint is_awaited

    # `waker` is borrowed for the call. `cx` is the Context that holds it, or None if there is none.
    cdef object raw_poll(self, const wl_waker* waker, Context cx)
    cdef object raw_poll_now(self)
    cdef bint raw_begin_cancel(self, object message) except -1
    cdef int raw_close(self) except -1
    cdef bint raw_put_back(self, object value) except -1
    cdef object awaited_task(self)
    cdef str culprit(self)


cdef enum Stage:
    FRESH
    WAITING
    READY
    FAILED
    SPENT


@cython.final
cdef class Awaiter(StockAwaiter):
    cdef readonly Pollable future
    cdef object outcome
    cdef Stage stage
    cdef public bint _asyncio_future_blocking  # For a stock task. Here it takes no room of its own.

    cdef bint was_cancelled(self) except -1
    cdef int fail(self, object error) except -1
    cdef PySendResult resume(self, PyObject** out) except PYGEN_ERROR


cdef PyObject* try_poll(Pollable future, const wl_waker* waker, Context cx) noexcept
cdef object close_after(Pollable future, object error)
cdef object already_awaited(Pollable future)
cdef Awaiter awaiter_for(Pollable future)
cdef void set_resuming(ThreadState* thread, Awaiter awaiter) noexcept
cdef PySendResult resume_coroutine(ThreadState* thread, coroutine, error, PyObject** out) noexcept

cimport cython
from cpython.object cimport PyObject

from wakeloop.ffi.capi cimport PYGEN_ERROR, PySendResult
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.core.asyncio_bridge cimport AsyncioBridge
from wakeloop.core.waker cimport Context


cdef enum:
    FULL_BUDGET = 128


# How many more ready futures the code on this thread may await before it lets others run.
cdef extern from *:
    "typedef struct { int left, enforced, no_shortcuts; } wl_budget;"
    ctypedef struct Budget "wl_budget":
        int left
        bint enforced  # Only inside a task's step. Whoever polls by hand is never held up.
        bint no_shortcuts  # A tracer wants to see every poll.


cdef Budget* thread_budget() noexcept nogil


cdef class Future:
    # `waker` is borrowed for the call. `cx` is the Context that holds it, or None if there is none.
    cdef object raw_poll(self, const wl_waker* waker, Context cx)
    cdef object raw_poll_now(self)
    cdef int raw_close(self) except -1
    cdef object cancels_through(self)
    cdef str culprit(self)


cdef class BuiltinFuture(Future):
    cdef bint finished
    # A poll can run any code or wait for a lock, and its critical section lapses at either.
    cdef unsigned char polling
    cdef unsigned char closed_while_polling

    cdef object do_poll(self, const wl_waker* waker, Context cx)
    cdef object do_poll_now(self)
    cdef int do_close(self) except -1


cdef enum Stage:
    FRESH
    WAITING
    READY
    FAILED
    SPENT


@cython.final
cdef class Awaiter:
    cdef readonly Future future
    cdef object outcome
    cdef AsyncioBridge bridge
    cdef Stage stage
    cdef public bint _asyncio_future_blocking

    cdef bint poll(self, const wl_waker* waker, Context cx) except -1
    cdef int fail(self, object error) except -1
    cdef int report_lost_wake(self) except -1
    cdef PySendResult resume(self, PyObject** out) except PYGEN_ERROR
    cdef int poll_for_stock_task(self) except -1


cdef object poll_for_python(Future future, Context cx)
cdef Awaiter awaiter_for(Future future)
cdef int install_throw(object cls) except -1

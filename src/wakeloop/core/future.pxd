cimport cython
from cpython.object cimport PyObject

from wakeloop.core.capi cimport PYGEN_ERROR, PySendResult
from wakeloop.core.csrc cimport wl_waker
from wakeloop.core.stock_bridge cimport StockBridge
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
    cdef object advance(self, const wl_waker* waker, Context cx)
    cdef object try_now(self)
    cdef int give_up(self) except -1
    cdef object cancels_through(self)
    cdef str culprit(self)


cdef class NativeFuture(Future):
    cdef bint finished
    # A poll can run any code or wait for a lock, and its critical section lapses at either.
    cdef unsigned char polling
    cdef unsigned char closed_while_polling

    cdef object step(self, const wl_waker* waker, Context cx)
    cdef object shortcut(self)
    cdef int release(self) except -1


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
    cdef StockBridge bridge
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

cimport cython

from wakeloop.aio.task cimport Task
from wakeloop.core.future cimport BuiltinFuture, Future
from wakeloop.ffi.csrc cimport wl_wake_set


cdef class Borrowed(Future):
    pass


@cython.final
cdef class Subtask(BuiltinFuture):
    cdef object awaitable  # Until the first poll.
    cdef Task task
    cdef wl_wake_set* woken
    cdef bint is_orphan


cpdef Future as_child(object awaitable, bint in_parallel, bint owns_tasks)
cdef bint poller_is_cancelled_by_close() noexcept

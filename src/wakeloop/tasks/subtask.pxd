cimport cython

from wakeloop.core.future cimport BuiltinFuture, Future
from wakeloop.ffi.csrc cimport wl_wake_set
from wakeloop.loop.task cimport Task


@cython.final
cdef class Subtask(BuiltinFuture):
    cdef object awaitable  # Until the first poll.
    cdef Task task
    cdef wl_wake_set* woken
    cdef bint is_orphan


cdef bint finish_in_a_task(Future future) except -1
cpdef Future as_child(object awaitable, bint spawns, bint owns_tasks, object owner)

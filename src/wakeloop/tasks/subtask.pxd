cimport cython

from wakeloop.core.future cimport BuiltinFuture, Future
from wakeloop.ffi.csrc cimport wl_wake_set
from wakeloop.loop.task cimport Task
from wakeloop.runtime.runtime cimport Runtime


@cython.final
cdef class Subtask(BuiltinFuture):
    cdef object awaitable  # Until the first poll.
    cdef Task task
    cdef wl_wake_set* woken
    cdef bint is_orphan  # Its combinator was closed, and a task of its own polls it.


cdef Task new_subtask(wl_wake_set* woken, Runtime runtime, object awaitable, object context)
cdef Future as_future(object awaitable, bint passes_cancel)

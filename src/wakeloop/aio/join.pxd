cimport cython

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.aio.future cimport Promise, Ticket


@cython.final
cdef class Join(BuiltinFuture):
    cdef readonly Promise promise
    cdef Ticket ticket
    cdef tuple request  # Holds the message of a cancellation that was passed to the task.

    cdef bint take(self, object message) except -1

cimport cython

from wakeloop.core.future cimport NativeFuture
from wakeloop.core.promise cimport Promise, Ticket


@cython.final
cdef class Join(NativeFuture):
    cdef readonly Promise promise
    cdef Ticket ticket
    cdef tuple request  # Holds the message of a cancellation that was passed to the task.

    cdef bint take(self, object message) except -1

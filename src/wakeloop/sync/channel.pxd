cimport cython

from wakeloop.core.future cimport Future
from wakeloop.sync.wait_queue cimport Place, WaitQueue


@cython.final
cdef class Channel:
    cdef list ring  # Its length is a power of two, and unused slots hold None.
    cdef Py_ssize_t head
    cdef Py_ssize_t count
    cdef Py_ssize_t capacity
    cdef WaitQueue messages  # Where receivers wait.
    cdef WaitQueue room  # Where senders wait.
    cdef bint closed

    cdef bint put(self, object message, Place place) except -1
    cdef object get(self, Place place)
    cdef int grow(self) except -1
    cdef int close(self) except -1
    cdef int abandon(self) except -1


cdef class End:
    cdef Channel channel
    cdef object __weakref__


@cython.final
cdef class Sender(End):
    pass


@cython.final
cdef class Receiver(End):
    cdef Future receive(self, bint iterating)

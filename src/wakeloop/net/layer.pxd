cimport cython

from wakeloop.net.socket cimport Socket
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Registration, Waiter


# What a method that never waits may return in place of a count. -1 is for an exception.
cdef enum:
    DONE = 0
    WAIT_TO_READ = -2
    WAIT_TO_WRITE = -3
    FAILED = -4


@cython.final
cdef class Buffer:
    cdef bytes storage  # None while the buffer is empty, so that an idle stream holds no memory.
    cdef char* start
    cdef Py_ssize_t size
    cdef Py_ssize_t room  # After the end. Adopted storage has none, and is never written to.
    cdef long long next_new  # The offset, among all the bytes so far, of the first never taken.
    cdef list returned  # (offset, size) of each run that was put back, last first. Or None.
    cdef bytes separator  # That of the last search.
    cdef Py_ssize_t searched  # No separator begins before this.

    cdef int append(self, const char* data, Py_ssize_t count) except -1
    cdef int append_bytes(self, bytes data) except -1
    cdef long long offset(self) except -1
    cdef int put_back(self, long long offset, bytes data) except -1
    cdef bytes take(self, Py_ssize_t count)
    cdef int drop(self, Py_ssize_t count) except -1
    cdef bint search(self, bytes separator) except -1
    cdef int move(self, Py_ssize_t room) except -1


cdef class Layer(Socket):
    cdef Layer beneath  # None for a plain stream.
    cdef Buffer unread  # What has been received, and nobody has been given.
    cdef Buffer unsent  # What has been taken, and not passed on.
    cdef bint owes_bytes  # A write has reported success, and the kernel does not have its bytes.
    cdef object failure  # Why `unsent` could not be sent. Only the bottom layer's is used.
    cdef Waiter drainer
    cdef void* deferred_in  # The runtime that is about to call `_drain`.
    cdef unsigned forks
    cdef Registration emptied_in
    cdef unsigned long long emptied_at

    cdef Py_ssize_t fill(self, Py_ssize_t most, bint may_wait) except -1
    cdef Py_ssize_t transmit(self, const char* data, Py_ssize_t size) except -1
    cdef Py_ssize_t send_unsent(self) except -1
    cdef Py_ssize_t push(self) except -1
    cdef int check_failure(self) except -1
    cdef Py_ssize_t backlog(self) noexcept
    cdef int drain_soon(self) except -1
    cdef int drain(self) except -1
    cdef int follow_fork(self) except -1


cdef inline Layer bottom_of(Layer layer):
    while layer.beneath is not None:
        layer = layer.beneath
    return layer


cdef inline Direction direction_for(Py_ssize_t wait) noexcept:
    return READ if wait == WAIT_TO_READ else WRITE

cimport cython

from wakeloop.core.thread_state cimport FULL_BUDGET, Budget, this_thread
from wakeloop.net.socket cimport Socket
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Waiter


# What a method that never waits may return in place of a count. -1 is for an exception.
cdef enum:
    DONE = 0
    WAIT_TO_READ = -2
    WAIT_TO_WRITE = -3
    FAILED = -4
    PAUSED = -5  # It could go on, but has moved SHARE bytes.


cdef enum:
    SHARE = 512 * 1024  # So that a fast peer cannot keep one poll going.


@cython.final
cdef class Buffer:
    # The bytes are in one of these two. An empty buffer has neither, so an idle stream is small.
    cdef bytes adopted
    cdef char* memory
    cdef Py_ssize_t capacity
    cdef char* start
    cdef Py_ssize_t size
    cdef Py_ssize_t room  # After the end, in `memory`.
    cdef long long next_new  # The offset, among all the bytes so far, of the first never taken.
    cdef list put_backs  # (offset, bytes) of each run that waits for `restore`. Or None.
    cdef list returned  # (offset, size) of each run that has been restored, last first. Or None.
    cdef bytes separator  # That of the last search.
    cdef Py_ssize_t searched  # No separator begins before this.

    cdef int append(self, const char* data, Py_ssize_t count) except -1
    cdef int append_bytes(self, bytes data) except -1
    cdef long long offset(self) except -1
    cdef int put_back(self, long long offset, bytes data) except -1
    cdef int restore(self) except -1
    cdef bytes take(self, Py_ssize_t count)
    cdef int drop(self, Py_ssize_t count) except -1
    cdef bint search(self, bytes separator) except -1
    cdef int grow(self, Py_ssize_t room) except -1
    cdef int move(self, Py_ssize_t front, Py_ssize_t room) except -1


cdef class Layer(Socket):
    cdef Layer beneath  # None for a plain stream.
    cdef Buffer unread  # What has been received, and nobody has been given.
    cdef Buffer unsent  # What has been taken, and not passed on.
    cdef bint has_taken_bytes  # A write has reported success before the kernel had its bytes.
    cdef bint has_written
    # Only the bottom layer's are used, of these six.
    cdef object failure  # Why `unsent` could not be sent.
    cdef bint has_dropped_unsent  # For that failure.
    cdef bint wrote_last  # No read has given bytes since the last write.
    cdef bint left_input  # A layer was closed with input unread.
    cdef object peer_mark  # It is on each error that the peer has caused, and on its copies.
    cdef public object _outermost  # Once `serve` has set this, each `start_tls` replaces it.
    cdef Waiter drainer
    cdef void* drains_in  # The runtime that is about to call `_drain`.
    cdef unsigned forks

    cdef Py_ssize_t fill(self, Py_ssize_t most, bint may_wait) except -1
    cdef Py_ssize_t transmit(self, const char* data, Py_ssize_t size) except -1
    cdef Py_ssize_t send_unsent(self) except -1
    cdef Py_ssize_t push(self) except -1
    cdef bint discard_input(self) except -1
    cdef object blame_peer(self, object error)
    cdef object keep_failure(self, object error)
    cdef int check_failure(self) except -1
    cdef bint owes_bytes(self) except -1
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


cdef inline void charge_for(Py_ssize_t count) noexcept:
    """Moving SHARE bytes costs a task its whole budget, however few awaits that took."""
    cdef Py_ssize_t cost = count // (<int>SHARE // <int>FULL_BUDGET)
    cdef Budget* budget
    if cost:
        budget = &this_thread().budget
        if budget.left > 0:
            budget.left = max(budget.left - cost, 0)

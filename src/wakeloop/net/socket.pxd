from wakeloop.core.future cimport MustAwait
from wakeloop.runtime.reactor cimport Direction, Registration, Waiter


cdef class Socket:
    cdef int fd  # -1 unless it is open.
    cdef object sock
    cdef Registration registration
    cdef list registrations
    cdef unsigned announcements
    cdef readonly list _returned  # The items that were put back, with the next one last. Or None.
    # The registration, and its count of events, when a read last found the socket empty.
    cdef Registration emptied_in
    cdef unsigned long long emptied_at

    cdef void note_read(self, bint has_emptied) noexcept
    cdef bint looks_empty(self) except -1
    cdef int check_open(self) except -1
    cdef object closed_error(self)
    cdef Registration register_here(self)
    cdef int announce(self, Direction direction) except -1
    cdef int deregister(self) except -1


cdef class Operation(MustAwait):
    cdef Socket socket
    cdef Waiter waiter
    cdef Direction direction
    cdef unsigned announcements  # How many of the socket's it has taken into account.
    cdef bint may_wait  # For the reactor, without trying first. See `do_poll`.
    cdef bint is_paused  # The attempt stopped to let other tasks run, and needs no event to go on.

    cdef object attempt(self)

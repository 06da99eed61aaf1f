cimport cython

from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.runtime.poller cimport Poller
from wakeloop.runtime.ready_queue cimport ReadyQueue, Runnable


# Indexes. The matching bit of an interest or an event is `1 << direction`.
cdef enum Direction:
    READ = 0
    WRITE = 1


cdef struct WaitNode:
    WaitNode* next  # NULL when the node is in no ring.
    WaitNode* previous
    wl_waker waker
    unsigned long long since  # The direction's `times_ready` when the wait began.


cdef double LONGEST_FREE_THREADED_WAIT


cdef class Reactor


@cython.final
cdef class Registration:
    cdef Reactor reactor
    cdef int fd
    cdef int interest  # What the poller has been told.
    cdef bint is_dormant  # epoll still has it, but will report nothing until it is told again.
    cdef bint was_unwanted  # The last event found nobody waiting.
    cdef void* owner  # Whoever has promised to call `disown` before closing the descriptor.
    cdef Runnable reader
    cdef Runnable writer
    cdef WaitNode[2] waiting  # The heads of two rings.
    cdef unsigned long long[2] times_ready
    # These two are set while a waker waits on a descriptor that has no owner.
    cdef tuple identity
    cdef object file_reference  # A weak one, or a dropped file would stay open.

    cdef int wanted(self) noexcept
    cdef int sync(self, bint adding) except -1
    cdef int sync_locked(self, bint adding) except -1
    cdef Runnable get_runnable(self, Direction direction)
    cdef Runnable set_runnable(self, Direction direction, Runnable runnable)
    cdef int own(self, object owner) except -1
    cdef int disown(self, object owner) except -1
    cdef int dispatch(self, int ready) except -1
    cdef bint has_waiters(self, Direction direction) noexcept
    cdef void wake(self, Direction direction, bint only_first=*) noexcept


@cython.final
cdef class Waiter:
    cdef Registration registration
    cdef WaitNode node

    cdef int wait(
        self, Registration registration, Direction direction, const wl_waker* waker, object file=*
    ) except -1
    cdef int cancel(self) except -1


@cython.final
cdef class Reactor:
    cdef Poller poller
    cdef ReadyQueue ready_queue
    cdef list registrations  # By descriptor.
    cdef Py_ssize_t watched  # How many registrations are in the poller.
    cdef set borrowed  # The registrations of descriptors that someone else may close.
    cdef double next_audit
    cdef bint closed

    cdef Registration find(self, int fd)
    cdef Registration register(self, int fd)
    cdef int wait(self, double seconds) except -1
    cdef int dispatch(self, int count) except -1
    cdef int replace_poller(self, Poller poller) except -1
    cdef int audit(self) except -1
    cdef int close(self) except -1


cdef Reactor new_reactor(Poller poller, ReadyQueue ready_queue)
cdef tuple identity_of(int fd, object file)

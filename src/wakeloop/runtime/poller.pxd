from wakeloop.ffi.csrc cimport wl_event


cdef extern from "gil.h":
    ctypedef struct wl_gil_turns:
        pass


cdef class Poller:
    cdef wl_gil_turns gil_turns
    cdef int bell
    cdef bint is_open
    cdef bint obeys_once  # A descriptor that is watched with WL_ONCE falls silent after one event.
    cdef unsigned forks
    cdef object lock  # Set if `watch` runs Python code, during which other threads can run.
    cdef wl_event* events
    cdef int room  # For how many.

    cdef int make_room(self, int count) except -1
    cdef int watch(self, int fd, int before, int after) except -1
    cdef int wait(self, double seconds) except -1
    cdef void offer_gil(self) noexcept
    cdef void ring(self) noexcept
    cdef int close(self) except -1

    cdef int change(self, int fd, int before, int after) except -1
    cdef int release(self) except -1


cdef Poller new_poller()

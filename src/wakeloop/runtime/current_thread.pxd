from wakeloop.ffi.csrc cimport wl_entry
from wakeloop.runtime.runtime cimport Runtime


cdef class IdleWork:
    cdef bint is_waiting(self) noexcept
    cdef void run(self) noexcept


cdef class CurrentThread(Runtime):
    cdef Runtime workers  # Where `spawn` goes, or None for here.
    cdef IdleWork idle_work
    cdef object shuffle
    cdef object finalizer
    cdef public bint _stopping
    cdef bint timers_have_fired  # In this turn.
    cdef unsigned turns

    cdef int run(self) except -1
    cdef int begin_turn(self, bint may_sleep) except -1
    cdef int wait_for_io(self, bint may_sleep) except -1
    cdef int sleep(self) except -1
    cdef int run_in_debug_mode(self, wl_entry* entry) except -1
    cdef bint tick(self) except -1
    cdef int follow_fork(self) except -1
    cdef bint close(self) except -1

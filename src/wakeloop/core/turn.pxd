cimport cython

from wakeloop.core.task_host cimport TaskHost


# How long the loop's thread may put work off, at this point of the turn.
cdef enum Patience:
    NO_PATIENCE
    UNTIL_STEP_ENDS
    UNTIL_TURN_ENDS


cdef class Postponer:
    cdef int catch_up(self) except -1


@cython.final
cdef class LoopHost(TaskHost):
    cdef TaskHost workers  # Where `spawn` goes, or None for here.
    cdef object shuffle
    cdef Py_ssize_t jobs_out
    cdef list children  # Under a virtual clock, the transports of child processes.
    cdef double last_jump  # The real time of the last jump or new child, while there are any.
    cdef bint stopping
    cdef bint timers_have_fired  # In this turn.
    cdef unsigned turns
    cdef double load
    cdef size_t steps  # Counted only while there is patience.
    cdef Patience patience
    cdef list postponed
    cdef double postponed_since

    cdef int begin_turn(self, bint may_sleep) except -1
    cdef int sleep(self) except -1
    cdef bint jump_clock(self) except -1
    cdef double seconds_to_jump(self) except -1
    cdef int run(self) except -1
    cdef int run_batch_with_sends(self) except -1
    cdef int put_off(self, Postponer postponer) except -1
    cdef int catch_up(self) except -1
    cdef bint has_only_io_until(self, double end) except -1
    cdef bint run_one(self) except -1
    cdef bint tick(self) except -1
    cdef int close(self) except -1

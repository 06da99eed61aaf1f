from wakeloop.aio.task_host cimport TaskHost


cdef class IdleWork:
    cdef bint is_waiting(self) noexcept
    cdef void run(self) noexcept


cdef class Finalizer:
    cdef CurrentThread runtime


cdef class CurrentThread(TaskHost):
    cdef TaskHost workers  # Where `spawn` goes, or None for here.
    cdef object shuffle
    cdef Py_ssize_t jobs_out
    cdef list children  # Under a virtual clock, the transports of child processes.
    cdef double last_jump  # The real time of the last jump or new child, while there are any.
    cdef Finalizer finalizer
    cdef bint follows_forks
    cdef bint stopping
    cdef bint timers_have_fired  # In this turn.
    cdef unsigned turns
    cdef IdleWork idle_work

    cdef int begin_turn(self, bint may_sleep) except -1
    cdef int wait_for_io(self, bint may_sleep) except -1
    cdef int sleep(self) except -1
    cdef bint jump_clock(self) except -1
    cdef double seconds_to_jump(self) except -1
    cdef int run(self) except -1
    cdef bint has_only_io_until(self, double end) except -1
    cdef bint run_one(self) except -1
    cdef bint tick(self) except -1
    cdef int follow_fork(self) except -1
    cdef bint close(self) except -1

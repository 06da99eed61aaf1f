from wakeloop.core.reactor cimport Reactor
from wakeloop.core.scheduler cimport Scheduler
from wakeloop.core.timers cimport Timers


cdef class Host:
    cdef Scheduler scheduler  # The loop's, even on a worker: callbacks run on the loop.
    cdef Timers timers
    cdef Reactor reactor
    cdef object door  # A lock. While another thread holds it, the loop cannot start.
    cdef unsigned forks
    cdef bint on_worker
    cdef bint debug
    cdef bint closed

    cdef object get_loop(self)
    cdef int check_usable(self) except -1
    cdef int check_thread(self) except -1
    cdef bint keep_stopped(self) except -1


cdef Host current_host()
cdef Host require_host(str caller)
cdef int let_python_run() except -1

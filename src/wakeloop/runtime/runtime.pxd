from wakeloop.runtime.reactor cimport Reactor
from wakeloop.runtime.ready_queue cimport ReadyQueue
from wakeloop.runtime.timers cimport Timers


cdef class Runtime:
    cdef ReadyQueue ready_queue  # The loop's, even on a worker: callbacks run on the loop.
    cdef Timers timers
    cdef Reactor reactor
    cdef object start_lock  # A lock. While another thread holds it, the loop cannot start.
    cdef unsigned forks
    cdef bint on_worker
    cdef bint debug
    cdef bint closed

    cdef object get_loop(self)
    cdef int check_usable(self) except -1
    cdef int check_thread(self) except -1
    cdef bint keep_stopped(self) except -1


cdef Runtime current_runtime()
cdef Runtime require_runtime(str caller)
cdef int run_eval_breaker() except -1

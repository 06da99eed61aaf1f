cimport cython
from libc.stdint cimport uint64_t

from wakeloop.core.thread_state cimport ThreadState
from wakeloop.ffi.csrc cimport wl_scheduler, wl_spare_cells
from wakeloop.runtime.meter cimport Metered
from wakeloop.runtime.reactor cimport Reactor
from wakeloop.runtime.ready_queue cimport ReadyQueue
from wakeloop.runtime.timers cimport Timers


cdef class Runtime(Metered):
    cdef wl_scheduler* scheduler  # Where this runtime's tasks go when they are woken.
    cdef ReadyQueue ready_queue  # The loop's, even on a worker: callbacks run on the loop.
    cdef Timers timers
    cdef Reactor reactor
    cdef ThreadState* thread  # The state of the thread that is running this runtime.
    cdef object start_lock  # While another thread holds this, the loop cannot start.
    cdef list after_turn  # Functions to call as the loop's turn, or the worker's step, ends.
    cdef uint64_t random_state
    cdef unsigned forks
    cdef bint on_worker
    cdef bint debug
    cdef bint closed
    # The spawned tasks, which raw_task.pyx keeps in a list.
    cdef object newest_task
    cdef size_t tasks_spawned
    cdef size_t tasks_alive
    cdef set failed_tasks  # Weak references, for the dump.
    cdef wl_spare_cells spare_cells

    cdef void* enter(self) noexcept
    cdef int leave(self, void* outer) except -1
    cdef void run_after_turn(self) noexcept
    cdef object get_loop(self)
    cdef Runtime spawn_runtime(self)
    cdef int call_back(self, object callback, object argument, object context) except -1
    cdef int check_usable(self) except -1
    cdef int check_thread(self) except -1
    cdef bint keep_stopped(self) except -1


@cython.final
cdef class StandInRuntime(Runtime):
    cdef object loop


cdef Runtime current_runtime()
cdef Runtime runtime_here()
cdef bint has_closed(Runtime runtime) except -1
cpdef report(str message, object error=*)
cdef Runtime require_runtime(str caller)
cdef size_t random_below(size_t limit) noexcept
cdef int run_eval_breaker() except -1

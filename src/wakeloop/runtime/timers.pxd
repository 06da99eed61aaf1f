cimport cython

from wakeloop.ffi.csrc cimport wl_heap, wl_timer, wl_waker
from wakeloop.runtime.poller cimport Poller
from wakeloop.runtime.ready_queue cimport ReadyQueue, Runnable


@cython.final
cdef class Clock:
    cdef bint is_virtual
    cdef double virtual_now
    cdef Py_ssize_t jobs_out  # On other threads.
    # Whether jobs were out before the queue was found empty. A later look could miss a result.
    cdef bint is_held
    cdef list children  # The transports of child processes.
    cdef double last_jump  # The real time of the last jump or new child, while there are any.

    cdef double now(self) noexcept
    cdef double real_time_until(self, double deadline) except -1
    cdef int pace(self, object child) except -1


@cython.final
cdef class Timers:
    cdef wl_heap heap
    cdef Clock clock
    cdef Poller poller
    cdef ReadyQueue ready_queue
    cdef double asleep_until
    cdef bint closed

    cdef int wake_at(self, wl_timer* timer, double deadline, const wl_waker* waker) except -1
    cdef int run_at(self, wl_timer* timer, double deadline, Runnable callback) except -1
    cdef int insert(self, wl_timer* timer, double deadline) except -1
    cdef void cancel(self, wl_timer* timer) noexcept
    cdef bint pop_due(self, double now, wl_timer* taken) noexcept
    cdef bint fire(self, double now) noexcept
    cdef bint fire_due(self) noexcept
    cdef double next_deadline(self) noexcept
    cdef double begin_sleep(self) except -1
    cdef void end_sleep(self) noexcept
    cdef void close(self) noexcept


cdef Timers new_timers(Poller poller, ReadyQueue ready_queue)

cimport cython

from wakeloop.ffi.csrc cimport wl_heap, wl_timer, wl_waker
from wakeloop.runtime.clock cimport Clock
from wakeloop.runtime.poller cimport Poller
from wakeloop.runtime.ready_queue cimport ReadyQueue, Runnable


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

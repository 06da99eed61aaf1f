"""An executor's time: the system's monotonic clock, or a virtual one that jumps to each timer."""

cimport cython
from libc.math cimport INFINITY

from wakeloop.ffi.csrc cimport wl_monotonic


@cython.final
cdef class Clock:
    def __cinit__(self):
        self.children = []

    cdef double now(self) noexcept:
        return self.virtual_now if self.is_virtual else wl_monotonic()

    cdef double real_time_until(self, double deadline) except -1:
        """How long an idle executor must sleep for `deadline`. A virtual clock jumps, if it may.

        It stands still while a job is out on a thread. While a child process runs, a jump waits
        for as much real time as it skips: to stand still would hang a program that times out and
        then kills its child.
        """
        cdef double seconds = max(0.0, deadline - self.now())
        if not self.is_virtual or not seconds:
            return seconds
        if self.is_held or deadline == INFINITY:
            return INFINITY
        self.children = [child for child in self.children if child.get_returncode() is None]
        cdef double real_now = wl_monotonic()
        if self.children and self.last_jump + seconds > real_now:
            return self.last_jump + seconds - real_now
        self.virtual_now, self.last_jump = deadline, real_now
        return 0

    cdef int pace(self, child) except -1:
        """Keep a virtual clock no faster than the real one while this child process runs."""
        if self.is_virtual:
            self.children.append(child)
            self.last_jump = wl_monotonic()
        return 0

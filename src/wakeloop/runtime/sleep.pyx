"""The future that waits for a time."""

cimport cython
from libc.math cimport INFINITY, isnan, nextafter

from wakeloop.core.future cimport Future, MustAwait
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.csrc cimport wl_monotonic, wl_timer, wl_waker
from wakeloop.runtime.runtime cimport Runtime, current_runtime, require_runtime
from wakeloop.runtime.timers cimport Timers

from datetime import datetime, timedelta


@cython.final
@cython.no_gc_clear
cdef class Sleep(MustAwait):
    cdef wl_timer timer
    cdef Timers timers  # Where the timer was last set.
    cdef double seconds  # A delay until the first poll, if `is_delay`, and else the deadline.
    cdef bint is_delay

    def __dealloc__(self):
        if self.timers is not None:
            self.timers.cancel(&self.timer)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Timers timers = require_runtime("sleep()").timers
        if self.timers is timers and not self.timer.place and not timers.closed:  # Fired.
            return None
        cdef double now = timers.clock.now()
        if self.timers is not timers:
            self.do_close()
            self.timers = None
        if self.is_delay:
            self.is_delay = False
            self.seconds = deadline_after(now, self.seconds)
        elif now >= self.seconds:
            self.do_close()
            return None
        timers.wake_at(&self.timer, self.seconds, waker)
        self.timers = timers
        return RawPending

    cdef int do_close(self) except -1:
        cdef Timers timers = self.timers
        if timers is not None:
            timers.cancel(&self.timer)
        return 0

    @property
    def _deadline(self):
        return None if self.is_delay else self.seconds

    def __repr__(self):
        return f"sleep({self.seconds:g})" if self.is_delay else f"sleep_until({self.seconds:.3f})"


cdef double deadline_after(double now, double delay) noexcept:
    """Rounded up, so that no timer is early."""
    cdef double deadline = now + delay
    return nextafter(deadline, INFINITY) if deadline - now < delay else deadline


cdef double to_deadline(time, str caller) except? -1:
    if isinstance(time, (timedelta, datetime)):
        raise TypeError(
            f"{caller}() needs a time from now(), not {time!r}: for a timedelta, use sleep()"
        )
    return to_seconds(time, caller)


cpdef double to_seconds(duration, str caller) except? -1:
    """A number or a timedelta as a float, or an error that names `caller`."""
    cdef double seconds
    if not isinstance(duration, (float, int)) and isinstance(duration, timedelta):
        duration = duration.total_seconds()
    try:
        seconds = duration
    except TypeError:
        raise TypeError(f"{caller}() needs seconds or a timedelta, not {duration!r}") from None
    except OverflowError:
        return INFINITY if duration > 0 else -INFINITY
    if isnan(seconds):
        raise ValueError(f"{caller}() needs a number of seconds, not NaN")
    return seconds


def sleep(seconds):
    """A future that is ready `seconds` after its first poll, and never sooner.

    It takes a number or a timedelta, and `inf` is for ever. Even zero lets other tasks run.
    Cancelling it frees its timer at once.
    """
    return sleep_for(to_seconds(seconds, "sleep"))


cdef Future sleep_for(double seconds):
    cdef Sleep future = Sleep.__new__(Sleep)
    future.seconds, future.is_delay = max(seconds, 0), True
    return future


def sleep_until(deadline):
    """A future that is ready once `now()` has reached `deadline`."""
    return sleep_to(to_deadline(deadline, "sleep_until"))


cdef Future sleep_to(double deadline):
    cdef Sleep future = Sleep.__new__(Sleep)
    future.seconds = deadline
    return future


def now():
    """The executor's time in seconds. It is `time.monotonic()`, unless the clock is virtual."""
    cdef Runtime runtime = current_runtime()
    return wl_monotonic() if runtime is None else runtime.timers.clock.now()

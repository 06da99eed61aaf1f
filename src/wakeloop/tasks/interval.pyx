"""`interval`, which is built on `sleep`."""

cimport cython
from libc.math cimport NAN, floor, isnan

from wakeloop.core.future cimport Future, MustAwait
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.runtime.runtime cimport require_runtime
from wakeloop.runtime.sleep cimport sleep_to, to_seconds

from heapq import heappop, heappush


@cython.final
@cython.internal
cdef class Interval:
    """Any number of tasks may share one. Its critical section guards its fields."""

    cdef double period
    cdef double start  # NaN until the first poll.
    cdef double ticks  # How many have been given, or skipped.
    cdef list returned  # A heap of the ticks that were put back.
    cdef bint skips
    cdef bint has_just_ticked
    cdef object __weakref__

    def __aiter__(self):
        return self

    def __anext__(self):
        cdef Tick tick = Tick.__new__(Tick)
        tick.interval = self
        return tick

    cdef double next_deadline(self) noexcept:
        # Multiplied and not added up, so that rounding errors do not add up either.
        return self.start + (self.ticks + 1) * self.period

    cdef double take_tick(self, double now) except? -1:
        """Count the tick that is due. Returns the time of the one to give."""
        self.ticks += 1
        self.has_just_ticked = True
        if self.skips:
            self.ticks = max(self.ticks, floor((now - self.start) / self.period) - 1)
            for _ in range(2):  # The division may have rounded either way.
                if self.next_deadline() <= now:
                    self.ticks += 1
        return self.start + self.ticks * self.period

    def __repr__(self):
        return f"interval({self.period:g})"


@cython.final
@cython.internal
cdef class Tick(MustAwait):
    cdef Interval interval
    cdef Future sleep
    cdef double deadline  # That of `sleep`.

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Interval interval = self.interval
        cdef double deadline, now = require_runtime("interval()").timers.clock.now()
        cdef bint has_just_ticked
        with cython.critical_section(interval):
            if isnan(interval.start):
                interval.start = now
            deadline = interval.next_deadline()
            has_just_ticked, interval.has_just_ticked = interval.has_just_ticked, False
            if interval.returned:
                due = heappop(interval.returned)
            else:
                due = interval.take_tick(now) if deadline <= now and not has_just_ticked else None
        if due is not None:
            self.do_close()
            return due
        if deadline > now:
            if self.sleep is None or deadline != self.deadline:  # Another task had the last one.
                self.do_close()
                self.sleep, self.deadline = sleep_to(deadline), deadline
            if self.sleep.raw_poll(waker, cx) is RawPending:
                return RawPending
        # It is due. Even so, a reader that is slower than the period must let other tasks run.
        self.do_close()
        wl_waker_wake_by_ref(waker)
        return RawPending

    cdef int do_close(self) except -1:
        sleep, self.sleep = self.sleep, None
        return 0 if sleep is None else sleep.raw_close()

    cdef bint do_put_back(self, value) except -1:
        with cython.critical_section(self.interval):
            heappush(self.interval.returned, value)
        return True

    def __repr__(self):
        return f"anext({self.interval!r})"


def interval(period, missed="burst"):
    """An async iterator that ticks each `period`, and gives the time for which the tick was due.

    Tick n is due n periods after the first poll, so it does not drift. Ticks that a slow reader
    has missed come a turn apart, or with `missed="skip"` only the newest does. Cancelling the
    wait for a tick does not use it up.
    """
    cdef double seconds = to_seconds(period, "interval")
    if seconds <= 0:
        raise ValueError(
            f"interval() needs a period above zero, not {period!r}: "
            "to let other tasks run, await wakeloop.yield_now()"
        )
    if missed not in ("burst", "skip"):
        raise ValueError(f"interval()'s missed must be 'burst' or 'skip', not {missed!r}")
    cdef Interval ticker = Interval.__new__(Interval)
    ticker.period, ticker.start, ticker.skips, ticker.returned = seconds, NAN, missed == "skip", []
    return ticker

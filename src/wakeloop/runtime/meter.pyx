"""What each thread of an executor counts and times, always. The rest is in `observe/`.

Reading the precise clock for each step would cost a fifth of a task switch. So a step reads the
coarse one, and the precise one is read only if that has ticked, around a sleep, and after I/O.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from libc.string cimport memset

from wakeloop.core.thread_state cimport call_and_report
from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport wl_coarse_clock, wl_monotonic

import gc

# Each bucket's upper bound is twice the last one's. The last bucket has none.
cdef double FIRST_BOUND = 0.000125
cdef list BOUNDS = [FIRST_BOUND * 2.0**power for power in range(LAG_BUCKETS - 1)] + [float("inf")]


cdef inline void tell_of_change(Meter meter) noexcept:
    if hooks.changed:
        hooks.changed(meter)


@cython.final
cdef class Meter:
    """Only the thread that runs the executor writes to a meter."""

    def __cinit__(self):
        self.stalls = []

    cdef void start(self) noexcept:
        self.read_clocks()
        self.since, self.is_running, self.is_awake = self.now, True, True
        tell_of_change(self)

    cdef void stop(self) noexcept:
        self.fall_asleep()
        self.is_running = False
        tell_of_change(self)

    cdef void read_clocks(self) noexcept:
        self.tick, self.now = wl_coarse_clock(), wl_monotonic()
        self.collecting = seconds_collecting()

    cdef void fall_asleep(self) noexcept:
        self.now = wl_monotonic()
        self.end_turn()
        self.busy_seconds += self.now - self.since
        self.since, self.is_awake = self.now, False

    cdef void wake_up(self) noexcept:
        self.read_clocks()
        self.idle_seconds += self.now - self.since
        self.since, self.is_awake = self.now, True
        tell_of_change(self)

    cdef void end_turn(self) noexcept:
        cdef int bucket = 0
        cdef double bound = FIRST_BOUND, seconds = self.now - self.turn_began
        if not self.turn_began:
            return
        if seconds:  # The quickest turns read no clock, and pay for nothing below.
            if self.now >= self.turns.ends:
                self.begin_period()
            if seconds > self.turns.longest:
                self.turns.longest = seconds
            while seconds > bound and bucket < LAG_BUCKETS - 1:
                bucket, bound = bucket + 1, bound * 2
        self.turns.counts[bucket] += 1
        self.turn_began = 0

    cdef void begin_period(self) noexcept:
        with cython.critical_section(self):  # Or a reader could count the old period twice.
            add_turns(&self.all_past_turns, &self.turns)
            self.past_turns[<size_t>(self.turns.ends / PERIOD_SECONDS) % PERIODS] = self.turns
            memset(&self.turns, 0, sizeof(Turns))
            self.turns.ends = self.now + PERIOD_SECONDS

    cdef void time_step(self, stepped) noexcept:
        cdef double began = self.now, collecting = self.collecting
        self.read_clocks()
        if hooks.step_ended:
            hooks.step_ended(self, stepped, began, self.collecting - collecting)

    def read_time(self):
        """The seconds spent busy and idle. From any thread."""
        cdef double running = max(wl_monotonic() - self.since, 0) if self.is_running else 0
        if self.is_awake:
            return self.busy_seconds + running, self.idle_seconds
        return self.busy_seconds, self.idle_seconds + running

    def read_turns(self, double since=0):
        """(upper bound, turns) for each bucket, and the longest turn. From any thread.

        `since` is a time of `time.monotonic()` in the last minute, or 0 for the meter's whole life.
        The longest turn may be the one that is under way.
        """
        cdef Turns total
        cdef double began = self.turn_began
        memset(&total, 0, sizeof(Turns))
        with cython.critical_section(self):
            if self.turns.ends >= since:
                add_turns(&total, &self.turns)
            if not since:
                add_turns(&total, &self.all_past_turns)
            for index in range(PERIODS if since else 0):
                if self.past_turns[index].ends > since:
                    add_turns(&total, &self.past_turns[index])
        if began:
            total.longest = max(total.longest, wl_monotonic() - began)
        return tuple(zip(BOUNDS, total.counts)), total.longest


cdef void add_turns(Turns* total, const Turns* more) noexcept:
    cdef int bucket
    total.longest = max(total.longest, more.longest)
    for bucket in range(LAG_BUCKETS):
        total.counts[bucket] += more.counts[bucket]


cdef class Metered:
    pass


# The garbage collector.

cdef size_t collecting_thread = 0
cdef double collection_began = 0, seconds_collected = 0
cdef list postponed = []


cdef double seconds_collecting() noexcept nogil:
    """In this process so far, with the collection that is under way."""
    return seconds_collected + (wl_monotonic() - collection_began if collecting_thread else 0)


def outside_collection(function):
    """Call it now, or if this thread is collecting, when that ends.

    Without the GIL, the collector runs finalizers while other threads go on. If one of those hands
    garbage to another thread, the two can be in the same generator at once, which crashes.
    """
    if FREE_THREADED and collecting_thread == <size_t>PyThread_get_thread_ident():
        postponed.append(function)
    else:
        function()


def _note_phase(phase, details):
    # Not in Python, where a Ctrl-C could land during each collection, and would be dropped.
    global collection_began, collecting_thread, seconds_collected
    seconds_collected, collection_began = seconds_collecting(), wl_monotonic()
    collecting_thread = <size_t>PyThread_get_thread_ident() if phase == "start" else 0
    for function in postponed:
        call_and_report(function, ())
    postponed.clear()


gc.callbacks.append(_note_phase)

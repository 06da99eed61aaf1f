cimport cython

from wakeloop.ffi.csrc cimport wl_coarse_clock

cdef enum:
    LAG_BUCKETS = 24
    PERIOD_SECONDS = 10
    PERIODS = 7  # The last minute, and the period that is under way.


# The turns that ended in one period.
cdef struct Turns:
    double ends
    double longest
    size_t[<int>LAG_BUCKETS] counts


@cython.final
cdef class Meter:
    cdef long long tick  # The coarse clock, when `now` was read.
    cdef double now  # The running step began no earlier than this, and at most a tick later.
    cdef double collecting  # The collector's seconds at `now`.
    cdef double turn_began  # Zero between turns.
    cdef double since  # When the thread last fell asleep or woke.
    cdef bint is_running, is_awake
    cdef readonly size_t polls
    cdef double busy_seconds
    cdef double idle_seconds
    cdef Turns turns  # Those of the newest period.
    cdef Turns[<int>PERIODS] past_turns  # A ring of the periods before.
    cdef Turns all_past_turns
    # For observe/.
    cdef readonly list stalls  # The last few, each as (when it ended, Stall).
    cdef readonly size_t stall_count
    cdef object thread  # The watchdog's record of the thread that is running the executor.

    cdef void start(self) noexcept
    cdef void stop(self) noexcept
    cdef void read_clocks(self) noexcept
    cdef void fall_asleep(self) noexcept
    cdef void wake_up(self) noexcept
    cdef void end_turn(self) noexcept
    cdef void begin_period(self) noexcept
    cdef void time_step(self, object stepped) noexcept

    cdef inline void begin_turn(self, bint has_io) noexcept:
        if self.turn_began:
            if has_io:
                self.read_clocks()
            self.end_turn()
        self.turn_began = self.now

    cdef inline int end_step(self, stepped) noexcept:
        self.polls += 1
        if wl_coarse_clock() != self.tick:
            self.time_step(stepped)
        return 0


# The base of Runtime, so that a queue, which is a layer below it, can count a step.
cdef class Metered:
    cdef Meter meter


# The watchdog sets these as it is imported.
cdef struct MeterHooks:
    void (*changed)(Meter meter) noexcept  # Its thread has started, woken or stopped.
    # A step has lasted into a new tick. The collector took `collecting` seconds of it.
    void (*step_ended)(Meter meter, object stepped, double began, double collecting) noexcept


cdef MeterHooks hooks

cdef double seconds_collecting() noexcept nogil

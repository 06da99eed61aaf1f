"""What each thread of an executor counts and times, always. The rest is in `observe/`.

Reading the precise clock for each step would cost a fifth of a task switch. So a step reads the
coarse one, and the precise one is read only if that has ticked, around a sleep, and after I/O.
"""

cimport cython
from cpython.object cimport PyObject

from wakeloop.ffi.collector cimport seconds_collecting
from wakeloop.ffi.csrc cimport wl_coarse_clock, wl_monotonic


cdef extern from "Python.h":
    PyObject* PyEval_GetFrame()
    void* PyThreadState_Get()
    unsigned long PyThread_get_thread_native_id()


# Each bucket's upper bound is twice the last one's. The last bucket has none.
cdef double FIRST_BOUND = 0.000125
cdef StepHook step_hook = NULL


cdef void set_step_hook(StepHook hook) noexcept:
    global step_hook
    step_hook = hook


@cython.final
cdef class Meter:
    """Only the thread that runs the executor writes to it."""

    def __cinit__(self):
        self.stalls = []

    cdef void start(self) noexcept:
        self.outer_frame = <size_t>PyEval_GetFrame()
        self.native_thread = PyThread_get_thread_native_id()
        self.read_clocks()
        self.since, self.is_awake, self.thread = self.now, True, PyThreadState_Get()

    cdef void stop(self) noexcept:
        self.fall_asleep()
        self.thread = NULL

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

    cdef void end_turn(self) noexcept:
        cdef int bucket = 0
        cdef double bound = FIRST_BOUND
        if self.turn_began:
            while self.now - self.turn_began > bound and bucket < LAG_BUCKETS - 1:
                bucket, bound = bucket + 1, bound * 2
            self.lag[bucket] += 1
            self.turn_began = 0

    cdef int time_step(self, stepped) except -1:
        cdef double began = self.now, collecting = self.collecting
        self.read_clocks()
        return step_hook(self, stepped, began, self.collecting - collecting) if step_hook else 0

    def read(self):
        """Its busy and idle seconds, and (upper bound, turns) for each bucket. From any thread."""
        cdef double running = max(wl_monotonic() - self.since, 0) if self.thread else 0
        bounds = [FIRST_BOUND * 2.0**index for index in range(LAG_BUCKETS - 1)] + [float("inf")]
        return (
            self.busy_seconds + running * self.is_awake,
            self.idle_seconds + running * (not self.is_awake),
            tuple(zip(bounds, self.lag)),
        )


cdef class Runner:
    pass

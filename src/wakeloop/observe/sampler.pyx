"""Finds the line at which a long step spends its time, for `on_stall` and for recordings.

A step's two ends do not show that: a handler that blocks and then returns has left no frame. So
while anyone subscribes, one thread looks now and then at each step that has been going for a while.

A sample stands for all the time since the last. A C call that holds the GIL is seen only once, just
as it returns, and must still count for what it took.
"""

cimport cython

from wakeloop.core.thread_state cimport fork_count
from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.collector cimport seconds_collecting
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.observe.probe cimport look_at_thread, open_loops, runtimes_of
from wakeloop.runtime.meter cimport Meter
from wakeloop.runtime.runtime cimport Runtime

import _thread
import atexit
import os

cdef Py_ssize_t MOST_PLACES = 1000  # For one step.
cdef double LONGEST_REST = 0.025

cdef dict subscribers = {}  # To (period, what to call with each sample or None).
cdef dict running = {}  # The one Sampler, if there is one.


@cython.final
@cython.internal
cdef class Samples:
    """Those of one step."""

    cdef double began, latest, collecting
    cdef dict places  # To [seconds, the newest stack].


@cython.final
@cython.internal
cdef class Sampler:
    """A thread that `threading` does not list, so that the program does not come across it."""

    cdef object go_on  # Two locks, which are released to signal.
    cdef object at_work

    def __cinit__(self):
        self.go_on, self.at_work = _thread.allocate_lock(), _thread.allocate_lock()
        self.go_on.acquire()
        self.at_work.acquire()

    def run(self, double period):
        cdef double start, rest = 0
        try:
            while not self.go_on.acquire(timeout=rest):
                start = wl_monotonic()
                look(period)
                if wl_monotonic() - start > period:  # It lost the GIL to a long C call.
                    look(period)
                # With no GIL a look stops every thread, so keep that to a small share of the time.
                rest = max(period, min(20 * (wl_monotonic() - start), LONGEST_REST) * FREE_THREADED)
        finally:
            self.at_work.release()


cdef int look(double period) except -1:
    cdef Meter meter
    for loop in open_loops():
        for runtime in runtimes_of(loop):
            meter = (<Runtime>runtime).meter
            if (<Runtime>runtime).forks != fork_count():  # Its thread may be gone.
                continue
            if meter.is_awake and wl_monotonic() - meter.now >= period:
                sample(meter)
    return 0


cdef int sample(Meter meter) except -1:
    cdef double began = meter.now
    cdef Samples samples
    place, stack = look_at_thread(meter)
    cdef double now = wl_monotonic(), collecting = seconds_collecting()
    with cython.critical_section(meter):
        samples = meter.samples
    if place is None or began != meter.now:
        return 0
    if samples is None or samples.began != began:
        samples = Samples()
        samples.began = samples.latest = began
        samples.collecting, samples.places = meter.collecting, {}
        with cython.critical_section(meter):
            meter.samples = samples
    cdef double collected = collecting - samples.collecting
    cdef double seconds = now - samples.latest - collected
    samples.latest, samples.collecting = now, collecting
    if place in samples.places or len(samples.places) < MOST_PLACES:
        samples.places[place] = samples.places.get(place, (0,))[0] + seconds, stack
    for _, on_sample in subscribers.copy().values():
        if on_sample is not None:
            on_sample(meter.native_thread, place, seconds, collected)
    return 0


cdef tuple busiest_of_step(Meter meter, double began):
    """The (place, stack) at which the step that began then spent most time, or None."""
    cdef Samples samples
    with cython.critical_section(meter):
        samples = meter.samples
    if samples is None or samples.began != began:
        return None
    busiest, most = None, 0
    for place, (seconds, stack) in samples.places.copy().items():
        if seconds > most:
            busiest, most = (place, stack), seconds
    return busiest


def subscribe(subscriber, double period, on_sample):
    """`on_sample` is given a thread's native id, a place, its seconds and the collector's."""
    subscribers[subscriber] = period, on_sample
    _stop()
    keep_sampling()


def unsubscribe(subscriber):
    subscribers.pop(subscriber, None)
    _stop()
    keep_sampling()


cdef int keep_sampling() except -1:
    if running or not subscribers:
        return 0
    cdef Sampler sampler = Sampler()
    periods = [period for period, _ in subscribers.copy().values()]
    if periods and running.setdefault(None, sampler) is sampler:
        try:
            _thread.start_new_thread(sampler.run, (min(periods),))
        except RuntimeError:  # Python is ending, or out of threads. The program must go on.
            sampler.at_work.release()
    return 0


def _stop():
    cdef Sampler sampler = running.pop(None, None)
    if sampler is not None:
        sampler.go_on.release()
        # With a limit, since a destructor on the sampler's own thread could be the caller.
        sampler.at_work.acquire(timeout=1)


# Python warns of a fork beside another thread. A step's end starts the sampler again.
os.register_at_fork(before=_stop)
atexit.register(_stop)

"""Finds the lines at which steps spend their time, for `on_stall`, `on_hang` and recordings.

A step's two ends do not show that: a handler that blocks and then returns has left no frame. So
while anyone subscribes, one thread looks now and then at the step that each executor is running.

A sample stands for all the time since the last. A C call that holds the GIL is seen only once, just
as it returns, and must still count for what it took.
"""

cimport cython

from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.collector cimport seconds_collecting
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.observe.probe cimport look_at_step, nearest_place, open_loops, runtimes_of
from wakeloop.runtime.meter cimport Meter
from wakeloop.runtime.poller cimport keep_gil_unless_sleeping
from wakeloop.runtime.runtime cimport Runtime

import _thread
import atexit
import sys

from wakeloop.loop.event_loop import new_loop_hooks
from wakeloop.system.forks import register_at_fork

cdef Py_ssize_t MOST_PLACES = 1000  # For one step.
cdef double LONGEST_REST = 0.025
# A thread that wants the GIL asks for it only after the switch interval, 5 ms by default, and
# starts that wait again whenever the loop lets go between two turns. So to see short steps, the
# interval is made this short and the loop does not let go.
cdef double SWITCH_INTERVAL = 0.00001

cdef dict subscribers = {}  # To (period, what to call with each Sample or None, sees short steps).
cdef dict running = {}  # The one Sampler, if there is one.


@cython.final
cdef class Sample:
    """One look at a running step."""


@cython.final
@cython.internal
cdef class StepSamples:
    """Where one long step has spent its time so far."""

    cdef double began, latest, collecting
    cdef dict places  # To [seconds, the newest stack].


@cython.final
@cython.internal
cdef class Sampler:
    """A thread that `threading` does not list, so that the program does not come across it."""

    cdef object go_on  # Two locks, which are released to signal.
    cdef object at_work
    cdef object ident
    cdef double period
    cdef bint sees_short_steps
    cdef double usual_interval, our_interval
    cdef double last_look, collecting  # The time, and the collector's seconds by then.

    def __cinit__(self):
        self.go_on, self.at_work = _thread.allocate_lock(), _thread.allocate_lock()
        self.go_on.acquire()
        self.at_work.acquire()

    cdef int start(self) except -1:
        # On the caller's thread, since the new one needs the GIL even to begin.
        self.usual_interval = sys.getswitchinterval()
        if self.sees_short_steps and not FREE_THREADED:
            sys.setswitchinterval(min(SWITCH_INTERVAL, self.usual_interval))
            keep_gil_unless_sleeping(True)
        self.our_interval = sys.getswitchinterval()
        try:
            _thread.start_new_thread(self.run, ())
        except RuntimeError:  # Python is ending, or out of threads. The program must go on.
            self.at_work.release()
        return 0

    def run(self):
        self.ident = _thread.get_ident()
        try:
            self.look_until_stopped()
        finally:
            self.at_work.release()

    cdef int restore_switching(self) except -1:
        """For whoever stops it. Its own thread may end only after the next sampler has started."""
        keep_gil_unless_sleeping(False)
        if sys.getswitchinterval() == self.our_interval != self.usual_interval:
            sys.setswitchinterval(self.usual_interval + 1e-7)  # Python rounds down to microseconds.
        return 0

    cdef int look_until_stopped(self) except -1:
        cdef double start, rest = 0
        self.last_look, self.collecting = wl_monotonic(), seconds_collecting()
        while not self.go_on.acquire(timeout=rest):
            start = wl_monotonic()
            self.look()
            if wl_monotonic() - start > self.period:  # This thread lost the GIL to a long C call.
                self.look()
            # With no GIL a look stops every thread, so keep that to a small share of the time.
            rest = min(20 * (wl_monotonic() - start), LONGEST_REST) * FREE_THREADED
            rest = max(self.period, rest)
        return 0

    cdef int look(self) except -1:
        cdef Runtime runtime
        cdef Sample sample
        cdef list samples = []
        cdef double now = wl_monotonic(), collecting = seconds_collecting()
        for runtime in [each for loop in open_loops() for each in runtimes_of(loop)]:
            if not runtime.meter.is_awake:
                continue
            if self.sees_short_steps or now - runtime.meter.now >= self.period:
                if (sample := take_sample(runtime, self.period)) is not None:
                    sample.collected_since_look = collecting - self.collecting
                    sample.seconds_since_look = now - self.last_look - sample.collected_since_look
                    samples.append(sample)
        self.last_look, self.collecting = now, collecting
        for sample in samples:
            for _, on_sample, _ in subscribers.copy().values():
                if on_sample is not None:
                    on_sample(sample)
        return 0


cdef Sample take_sample(Runtime runtime, double period):
    """None if the thread is between two steps."""
    cdef Sample sample = Sample.__new__(Sample)
    calls, sample.task, sample.began = look_at_step(runtime)
    if not calls:
        return None
    sample.runtime, sample.place, sample.stack = runtime, nearest_place(calls), tuple(calls)
    if sample.began == runtime.meter.now and wl_monotonic() - sample.began >= period:
        add_to_step(sample, runtime.meter)
    return sample


cdef int add_to_step(Sample sample, Meter meter) except -1:
    cdef StepSamples step
    cdef double now = wl_monotonic(), collecting = seconds_collecting()
    with cython.critical_section(meter):
        step = meter.samples
    if step is None or step.began != sample.began:
        step = StepSamples()
        step.began = step.latest = sample.began
        step.collecting, step.places = meter.collecting, {}
        with cython.critical_section(meter):
            meter.samples = step
    sample.collected_in_step = collecting - step.collecting
    sample.seconds_in_step = now - step.latest - sample.collected_in_step
    step.latest, step.collecting = now, collecting
    if sample.place in step.places or len(step.places) < MOST_PLACES:
        seconds = step.places.get(sample.place, (0,))[0] + sample.seconds_in_step
        step.places[sample.place] = seconds, sample.stack
    return 0


cdef tuple busiest_of_step(Meter meter, double began):
    """The (place, stack) at which the step that began then spent most time, or None."""
    cdef StepSamples samples
    with cython.critical_section(meter):
        samples = meter.samples
    if samples is None or samples.began != began:
        return None
    busiest, most = None, 0
    for place, (seconds, stack) in samples.places.copy().items():
        if seconds > most:
            busiest, most = (place, stack), seconds
    return busiest


def subscribe(subscriber, double period, on_sample, bint sees_short_steps=False):
    """Look at least that often, and call `on_sample(sample)` on the sampler's thread."""
    subscribers[subscriber] = period, on_sample, sees_short_steps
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
    wishes = list(subscribers.copy().values())
    if wishes and running.setdefault(None, sampler) is sampler:
        sampler.period = min([period for period, _, _ in wishes])
        sampler.sees_short_steps = any([sees_short_steps for _, _, sees_short_steps in wishes])
        sampler.start()
    return 0


def _start():
    keep_sampling()


def _stop():
    cdef Sampler sampler = running.pop(None, None)
    if sampler is not None:
        sampler.restore_switching()
        sampler.go_on.release()
        if sampler.ident != _thread.get_ident():
            sampler.at_work.acquire(timeout=1)  # With a limit, since a callback may be blocking.


def _start_in_next_turn():
    for loop in open_loops() if subscribers else ():
        try:
            loop.call_soon_threadsafe(_start)
        except RuntimeError:  # The loop has closed.
            pass


# Python warns of a fork beside another thread, so the sampler stops until the fork is well over.
register_at_fork(
    before=_stop, after_in_parent=_start_in_next_turn, after_in_child=_start_in_next_turn
)
new_loop_hooks.append(_start)
atexit.register(_stop)

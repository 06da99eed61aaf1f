"""Finds the line at which a long poll spends its time.

A poll's two ends do not show that: a handler that blocks and then returns has left no frame. So
a thread looks now and then, and notes the line of any step that has been going for a while.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.trace.probe cimport place_in_thread

import _thread
import os
from collections import deque


cdef extern from "Python.h":
    PyObject* PyEval_GetFrame()
    unsigned long PyThread_get_thread_ident()


cdef double PERIOD = 0.005
cdef Py_ssize_t MOST_SAMPLES = 100_000

# For each thread, a stack of (the step's serial, its start, the executor's frame beneath it).
cdef dict steps = {}
cdef object samples = deque(maxlen=MOST_SAMPLES)
cdef dict running = {}  # The one Sampler, if there is one.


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

    def run(self):
        cdef double start, rest = PERIOD
        try:
            while not self.go_on.acquire(timeout=rest):
                start = wl_monotonic()
                sample()
                # With no GIL a look stops every thread, so keep that to a small share of the time.
                rest = max(PERIOD, 20 * (wl_monotonic() - start)) if FREE_THREADED else PERIOD
        finally:
            self.at_work.release()


cdef int sample() except -1:
    for thread, stack in steps.copy().items():
        step = stack[-1:]
        if step and wl_monotonic() - step[0][1] >= PERIOD:
            serial, _, executor_frame = step[0]
            place = place_in_thread(thread, executor_frame)
            if place is not None and stack[-1:] == step:
                samples.append((serial, place))
    return 0


cdef int begin_step(uint64_t serial) except -1:
    step = (serial, wl_monotonic(), <size_t>PyEval_GetFrame())
    steps.setdefault(PyThread_get_thread_ident(), []).append(step)
    if not running:
        start_sampler()
    return 0


cdef int end_step() except -1:
    stack = steps.get(PyThread_get_thread_ident())
    if stack:
        stack.pop()
    return 0


cdef int start_sampler() except -1:
    cdef Sampler sampler = Sampler()
    if running.setdefault(None, sampler) is sampler:
        try:
            _thread.start_new_thread(sampler.run, ())
        except RuntimeError:  # Python is ending, or out of threads. The step must still run.
            sampler.at_work.release()
    return 0


def _stop_sampler():
    cdef Sampler sampler = running.pop(None, None)
    if sampler is not None:
        sampler.go_on.release()
        # With a limit, since a destructor on the sampler's own thread could be the caller.
        sampler.at_work.acquire(timeout=1)


# Python warns of a fork beside another thread. The next step starts the sampler again.
os.register_at_fork(before=_stop_sampler)


cdef list copy_samples():
    """The newest, each a step's serial and the (code, line) at which it was found."""
    return list(samples.copy())


cdef int reset_sampler() except -1:
    _stop_sampler()
    steps.clear()
    samples.clear()
    return 0

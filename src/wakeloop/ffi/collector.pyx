"""Timing the garbage collector, and putting work off until it has finished.

Without the GIL, the collector runs finalizers while other threads go on. If one of those hands
garbage to another thread, the two can be in the same generator at once, which crashes.
"""

from cpython.pythread cimport PyThread_get_thread_ident

from wakeloop.ffi.capi cimport FREE_THREADED
from wakeloop.ffi.csrc cimport wl_monotonic

import gc

cdef size_t collecting_thread = 0
cdef list postponed = []
cdef double began = 0, seconds = 0


cdef double seconds_collecting() noexcept:
    """In this process so far, with the collection that is under way."""
    return seconds + (wl_monotonic() - began if collecting_thread else 0)


def outside_collection(function):
    """Call it now, or if this thread is collecting, when that ends."""
    if FREE_THREADED and collecting_thread == <size_t>PyThread_get_thread_ident():
        postponed.append(function)
    else:
        function()


cdef void call_and_report(function) noexcept:
    function()


def _note_phase(phase, details):
    # Not in Python, where a Ctrl-C could land during each collection, and would be dropped.
    global began, collecting_thread, seconds
    seconds, began = seconds_collecting(), wl_monotonic()
    collecting_thread = <size_t>PyThread_get_thread_ident() if phase == "start" else 0
    for function in postponed:
        call_and_report(function)
    postponed.clear()


gc.callbacks.append(_note_phase)

"""Putting work off until the garbage collector has finished.

Without the GIL, the collector runs finalizers while other threads go on. If one of those hands
garbage to another thread, the two can be in the same generator at once, which crashes.
"""

from cpython.pythread cimport PyThread_get_thread_ident

from wakeloop.ffi.capi cimport FREE_THREADED

import gc

cdef size_t collecting_thread = 0
cdef list postponed = []


def outside_collection(function):
    """Call it now, or if this thread is collecting, when that ends."""
    if collecting_thread == <size_t>PyThread_get_thread_ident():
        postponed.append(function)
    else:
        function()


cdef void call_and_report(function) noexcept:
    function()


def _note_phase(phase, details):
    # Not in Python, where a Ctrl-C could land during each collection, and would be dropped.
    global collecting_thread
    collecting_thread = <size_t>PyThread_get_thread_ident() if phase == "start" else 0
    for function in postponed:
        call_and_report(function)
    postponed.clear()


if FREE_THREADED:
    gc.callbacks.append(_note_phase)

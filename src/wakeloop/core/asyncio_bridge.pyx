"""Wakers for a stock `asyncio.Task`, on any loop. Such a task knows only done-callbacks.

A wake, from any thread, does no more than schedule the task's callback. The poll happens as the
task resumes: were it made in the callback, a cancellation could come between and lose the value.
"""

cimport cython

from wakeloop.core.waker cimport Waker, function_waker

import weakref


@cython.final
cdef class Alarm:
    """The function behind a bridge's wakers. Only they hold it, so it dies with the last."""

    cdef AsyncioBridge bridge
    cdef object __weakref__

    def __call__(self):
        self.bridge.wake()

    def __repr__(self):
        return "<a stock asyncio task>"


@cython.final
cdef class AsyncioBridge:
    """One `await` of a wakeloop future by a stock task."""

    def __cinit__(self, loop):
        self.loop = loop
        self.woken = True  # The first poll needs no wake.

    cdef Waker begin_poll(self):
        cdef Alarm alarm
        new_reference, on_drop = weakref.ref, self._last_waker_dropped
        with cython.critical_section(self):
            self.woken = False
            alarm = None if self.alarm is None else self.alarm()
            if alarm is None:
                alarm = Alarm.__new__(Alarm)
                alarm.bridge = self
                self.alarm = new_reference(alarm, on_drop)
        return function_waker(alarm)

    def _last_waker_dropped(self, alarm):
        if self.parked is not None:
            self.wake()

    cdef bint wake_is_lost(self) except -1:
        # In this order: a waker can wake and then vanish, but not the reverse.
        with cython.critical_section(self):
            alarm = self.alarm
        return alarm() is None and not self.woken

    cdef int park(self, callback, argument, context) except -1:
        with cython.critical_section(self):
            self.parked = (callback, argument, context)
            if not self.woken and self.alarm() is not None:
                return 0
            parked, self.parked = self.parked, None
        if parked is not None:
            self.loop.call_soon(callback, argument, context=context)
        return 0

    cdef int wake(self) except -1:
        with cython.critical_section(self):
            self.woken = True
            parked, self.parked = self.parked, None
        if parked is not None:
            callback, argument, context = parked
            try:
                self.loop.call_soon_threadsafe(callback, argument, context=context)
            except RuntimeError:
                if not self.loop.is_closed():
                    raise
        return 0

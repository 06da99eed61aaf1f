"""The longest polls of a whole recording, which outlast their records in its ring.

The tracer calls this in the middle of a step, on any thread, so it runs no bytecode.
"""

cimport cython

from wakeloop.ffi.csrc cimport wl_monotonic

from operator import itemgetter

cdef Py_ssize_t KEPT = 100
cdef object by_seconds = itemgetter(0)


@cython.final
@cython.internal
cdef class Step:
    cdef tuple note  # The serial, subject, name and place of its beginning.
    cdef double start
    cdef double lent  # The time of the tasks that it started eagerly.


@cython.final
cdef class Ranking:
    """The longest poll of each task, and call of each callback, for at least the top `KEPT`."""

    def __cinit__(self):
        self.running = {}  # A stack of steps for each thread.
        self.longest = {}

    cdef int begin(self, thread, tuple note) except -1:
        cdef Step step = Step.__new__(Step)
        step.note, step.start = note, wl_monotonic()
        self.running.setdefault(thread, []).append(step)
        return 0

    cdef int end(self, thread, tuple place) except -1:
        cdef list stack = self.running.get(thread)
        if not stack:  # The step began before the recording did.
            return 0
        cdef Step step = stack.pop()
        cdef double seconds = wl_monotonic() - step.start
        if stack:
            (<Step>stack[-1]).lent += seconds
        seconds -= step.lent
        if seconds <= self.shortest_kept:
            return 0
        owner = step.note[1] or step.note[2]
        with cython.critical_section(self):
            best = self.longest.get(owner)
            if best is None or seconds > best[0]:
                self.longest[owner] = (seconds, step.start, thread, step.note, True, place)
            if len(self.longest) > 2 * KEPT:
                ranked = sorted(self.longest.values(), key=by_seconds)
                self.shortest_kept = ranked[-KEPT][0]
                for poll in ranked[:-KEPT]:
                    self.longest.pop(poll[3][1] or poll[3][2], None)
        return 0

    cdef object running_on(self, thread):
        """The serial of that thread's innermost step, or None."""
        innermost = self.running.get(thread, [])[-1:]
        return (<Step>innermost[0]).note[0] if innermost else None

    cdef list polls(self):
        """Each is (seconds, start, thread, first note, whether it has ended, last place)."""
        cdef Step step
        cdef double end
        cdef list polls = list(self.longest.copy().values())
        for thread, stack in self.running.copy().items():
            end = wl_monotonic()
            for step in stack[::-1]:
                seconds = end - step.start - step.lent
                polls.append((seconds, step.start, thread, step.note, False, None))
                end = step.start
        return polls

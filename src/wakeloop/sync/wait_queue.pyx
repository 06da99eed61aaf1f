"""The fair queue in which every channel and lock keeps its waiters.

A queue hands out units: permits, messages, or room for messages. A unit that comes while someone
is in line is promised to the first, so no latecomer can take it. The waiter takes it only in its
own poll. If it is cancelled before that, the promise passes to the next.

A queue is guarded by its owner's critical section. Nothing is woken, dropped or allocated in
there, since each of those can run any code: methods return the wakers, to be woken outside.
"""

cimport cython
from cpython.object cimport PyObject

from wakeloop.core.future cimport MustAwait
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref
from wakeloop.ffi.recycle cimport keep_spare, take_spare


cdef extern from "Python.h":
    bint PyObject_GC_IsFinalized(object instance)


@cython.final
@cython.trashcan(True)
cdef class Ticket:
    """What the queue holds of a waiter."""


@cython.final
cdef class WaitQueue:
    def __cinit__(self, Py_ssize_t units=0):
        self.free = units

    cdef bint take(self, Place place) noexcept:
        """Take the unit that was promised to `place`, which may be None, or else a free one."""
        if place is not None and place.ticket.standing == PROMISED:
            place.ticket.standing = OUTSIDE
            self.promised -= 1
            return True
        if self.free <= 0:
            return False
        self.free -= 1
        return True

    cdef Waker give(self):
        """Add a unit. Returns the waker of whoever it was promised to, or None."""
        if self.first is None or self.free < 0:
            self.free += 1
            return None
        self.promised += 1
        return self.unlink(self.first, PROMISED)

    cdef int dismiss_all(self, list wakers) except -1:
        self.is_open = True
        while self.first is not None:
            wakers.append(self.unlink(self.first, DISMISSED))
        return 0

    cdef int list_wakers(self, list wakers) except -1:
        cdef Ticket ticket = self.first
        while ticket is not None:
            wakers.append(ticket.waker)
            ticket = ticket.behind
        return 0

    cdef void link(self, Ticket ticket) noexcept:
        if self.last is None:
            self.first = ticket
        else:
            self.last.behind = ticket
        ticket.ahead, self.last = self.last, ticket
        ticket.standing = IN_LINE

    cdef Waker unlink(self, Ticket ticket, Standing standing):
        cdef Ticket ahead = ticket.ahead
        cdef Ticket behind = ticket.behind
        cdef Waker waker = ticket.waker
        ticket.ahead = ticket.behind = ticket.waker = None
        ticket.standing = standing
        if ahead is None:
            self.first = behind
        else:
            ahead.behind = behind
        if behind is None:
            self.last = ahead
        else:
            behind.ahead = ahead
        return waker


@cython.final
cdef class Place:
    """A future's hold on its ticket. The queue does not hold this, so it dies with the future."""

    def __del__(self):
        if self.ticket is not None and self.ticket.standing != OUTSIDE:
            self.leave()

    cdef bint wait(self, Waker waker) except -1:
        """Stand in line, to be woken by `waker`. False if there is no need to after all."""
        cdef WaitQueue queue = self.queue
        cdef Ticket ticket = self.ticket
        with cython.critical_section(self.guard):
            if ticket.standing == OUTSIDE and queue.free <= 0 and not queue.is_open:
                queue.link(ticket)
            if ticket.standing != IN_LINE:
                return False
            _dropped_outside, ticket.waker = ticket.waker, waker
        return True

    cdef int leave(self) except -1:
        """Step out of line, or pass on the unit that was promised."""
        cdef Ticket ticket = self.ticket
        cdef Waker successor = None
        with cython.critical_section(self.guard):
            if ticket.standing == IN_LINE:
                _dropped_outside = self.queue.unlink(ticket, OUTSIDE)
            elif ticket.standing == PROMISED:
                self.queue.promised -= 1
                successor = self.queue.give()
            ticket.standing = OUTSIDE
        if successor is not None:
            wl_waker_wake_by_ref(&successor.raw)
        return 0


cdef PyObject* spare_place = NULL


cdef Place place_in(WaitQueue queue, guard):
    cdef Place place = <Place>take_spare(&spare_place)
    if place is None or PyObject_GC_IsFinalized(place):  # `__del__` runs only once.
        place = Place.__new__(Place)
        place.ticket = Ticket.__new__(Ticket)
    place.guard = guard
    place.queue = queue
    return place


cdef int wake_all(list wakers) except -1:
    cdef Waker waker
    for waker in wakers:
        wl_waker_wake_by_ref(&waker.raw)
    return 0


cdef class Queued(MustAwait):
    """A future that waits its turn. A subclass has `new_place`, and tries in `do_poll_now`."""

    cdef Place new_place(self):
        raise NotImplementedError

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Place place
        while (outcome := self.do_poll_now()) is RawPending:
            place = self.place
            if place is None:
                place = self.place = self.new_place()
            if place.wait(adopt_waker(wl_waker_clone(waker))):
                break
        return outcome

    cdef int give_up_place(self) except -1:
        """Recycle the place of a future whose turn has come."""
        place, self.place = self.place, None
        if place is not None:
            if place.ticket.standing != OUTSIDE:
                place.leave()
            place.guard = place.queue = None
            keep_spare(&spare_place, place)
        return 0

    cdef int do_close(self) except -1:
        place, self.place = self.place, None
        return 0 if place is None else place.leave()

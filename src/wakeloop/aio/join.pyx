"""Waiting for a task with a waker, which is how it is done across threads."""

cimport cython

from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_will_wake
from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.aio.future cimport CANCELLED, UNSETTLED, Promise, Ticket
from wakeloop.core.waker cimport Context, adopt_waker

from asyncio import CancelledError


@cython.final
cdef class Join(BuiltinFuture):
    """A promise's outcome as a `Future`, which needs no loop and works on any thread."""

    def __cinit__(self, Promise promise not None):
        promise.check_bound()
        self.promise = promise

    cdef object do_poll_now(self):
        with cython.critical_section(self.promise):
            if self.promise.state == UNSETTLED:
                return RawPending
            request = self.request
        self.ticket = None
        # A task on another thread can finish before it sees the request, which is then the
        # waiter's again. The task's outcome stays in its handle.
        if request is not None and self.promise.owes_cancellation:
            if self.promise.state != CANCELLED:
                raise CancelledError() if request[0] is None else CancelledError(*request)
        return self.promise.result()

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        cdef Ticket ticket = self.ticket
        if self.promise.state == UNSETTLED:
            if ticket is not None and wl_waker_will_wake(&ticket.waker.raw, waker):
                return RawPending
            self.do_close()
            self.ticket = ticket = Ticket.__new__(Ticket)
            ticket.waker = adopt_waker(wl_waker_clone(waker))
            if self.promise.listen(ticket, None):
                return RawPending
        return self.do_poll_now()

    cdef int do_close(self) except -1:
        ticket, self.ticket = self.ticket, None
        return 0 if ticket is None else self.promise.withdraw(ticket)

    cdef object cancels_through(self):
        return self

    cdef bint take(self, message) except -1:
        """Answer for a request that the caller will pass to the task. False if that is done."""
        cdef tuple request = (message,)
        with cython.critical_section(self.promise):
            if self.promise.state != UNSETTLED:
                return False
            _freed_after_the_lock, self.request = self.request, request
            self.promise.owes_cancellation = True
        return True

    def cancel(self, msg=None):
        """Cancel the task, on behalf of whoever awaits this."""
        if not self.take(msg):
            return False
        self.promise.cancel(msg)
        return True

    def __repr__(self):
        name = getattr(self.promise, "get_name", None)
        return f"<join of {'a future' if name is None else name()}>"

"""`Future`, and the base of the futures that are written in Cython."""

cimport cython

from wakeloop.core.awaiter cimport Pollable, awaiter_for
from wakeloop.core.poll cimport RawPending, from_poll, to_poll
from wakeloop.core.thread_state cimport Budget, call_and_report, this_thread
from wakeloop.core.waker cimport Context, context_for, is_hand_made
from wakeloop.ffi.csrc cimport wl_waker

import warnings
from types import GenericAlias


cdef class Future(Pollable):
    """A value that may not exist yet. Subclass it and write `poll`.

    It is lazy: nothing polls it until it is awaited or spawned.
    """

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def poll(self, cx):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        raise NotImplementedError(f"{type(self).__qualname__} must define poll(self, cx)")

    def begin_cancel(self, message):
        """Called when whoever is polling is cancelled. Return False, as this does, to be closed.

        A future with work to wind down returns True, and is polled until it raises CancelledError.
        If it gives a value instead, that arrives, and the next `await` raises the cancellation.
        """
        return False

    def close(self):
        """Called once if whoever was polling gives up before `Ready`. This one does nothing."""

    def put_back(self, value):
        """Called after `Ready(value)` if a combinator has no use for it. This one returns False.

        A future that took something, such as a message, gives it back and returns True.
        """
        return False

    def __await__(self):
        return awaiter_for(self)

    def __getstate__(self):
        # Without this method, `copy` would refuse a user's subclass of a compiled class.
        if isinstance(self, BuiltinFuture):
            raise TypeError(f"{self!r} cannot be copied or pickled: make a new one")
        return object.__getstate__(self)

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        return from_poll(self.poll(context_for(waker) if cx is None else cx), self)

    cdef bint raw_begin_cancel(self, message) except -1:
        return self.begin_cancel(message)

    cdef int raw_close(self) except -1:
        self.close()
        return 0

    cdef bint raw_put_back(self, value) except -1:
        return self.put_back(value)


cdef class BuiltinFuture(Future):
    """A future written in Cython. A subclass has `do_poll`, and may have the other `do_` methods.

    All but `do_put_back` run in the future's critical section, and never after it has finished.
    """

    def poll(self, Context cx not None):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        cdef Budget* budget = &this_thread().budget
        cdef bint enforced = budget.enforced
        # A caller with a hand-made waker never yields, so a spent budget would never refill.
        budget.enforced = enforced and not is_hand_made(&cx.waker.raw)
        try:
            return to_poll(self.raw_poll(&cx.waker.raw, cx))
        finally:
            budget.enforced = enforced

    def begin_cancel(self, message):
        """Whether this future is winding down, and must be polled on. If not, close it."""
        return self.raw_begin_cancel(message)

    def close(self):
        """Give up on this future, and let go of what it holds."""
        self.raw_close()

    def put_back(self, value):
        """Undo the taking of `value`, which this future gave, and return whether it could."""
        return self.raw_put_back(value)

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        with cython.critical_section(self):
            if self.finished or self.polling:
                refuse_poll(self)
            self.polling = self.was_polled = True
            try:
                outcome = self.do_poll(waker, cx)
                if outcome is not RawPending:
                    self.finished = self.has_value_out = True
            finally:
                end_poll(self)
        return outcome

    cdef object raw_poll_now(self):
        with cython.critical_section(self):
            if self.finished or self.polling:
                return RawPending
            self.polling = self.was_polled = True
            try:
                outcome = self.do_poll_now()
                if outcome is not RawPending:
                    self.finished = self.has_value_out = True
            finally:
                end_poll(self)
        return outcome

    cdef bint raw_begin_cancel(self, message) except -1:
        with cython.critical_section(self):
            if self.finished or self.polling:
                return False
            self.polling = True
            try:
                return self.do_begin_cancel(message)
            finally:
                end_poll(self)

    cdef int raw_close(self) except -1:
        with cython.critical_section(self):
            self.closed_while_polling = self.polling
            if not self.finished and not self.polling:
                self.finished = True
                self.do_close()
        return 0

    cdef bint raw_put_back(self, value) except -1:
        with cython.critical_section(self):
            if not self.has_value_out:
                return False
            self.has_value_out = False
        return self.do_put_back(value)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        raise NotImplementedError(f"{type(self).__qualname__} must define poll(self, cx)")

    cdef object do_poll_now(self):
        return RawPending

    cdef bint do_begin_cancel(self, message) except -1:
        return False

    cdef int do_close(self) except -1:
        return 0

    cdef bint do_put_back(self, value) except -1:
        """Called at most once, and only after a poll has given a value."""
        return False


cdef class MustAwait(BuiltinFuture):
    """An operation, which warns if it is dropped without a poll or a close."""

    def __del__(self):
        if not self.was_polled and not self.finished:
            call_and_report(warn_never_awaited, (self,))

    def _excuse_from_warning(self):
        self.was_polled = True


cdef inline int end_poll(BuiltinFuture future) except -1:
    future.polling = False
    return future.raw_close() if future.closed_while_polling else 0


cdef int refuse_poll(BuiltinFuture future) except -1:
    if future.finished:
        raise RuntimeError(
            f"{future!r} was polled after it had finished or been closed: "
            "a future is good for one await, so make a new one"
        )
    raise RuntimeError(f"{future!r} was polled during its own poll: await it in one place")


cpdef warn_never_awaited(Future future):
    """For a future that is dropped unpolled, though its caller surely wanted its effect."""
    warnings.warn(f"{future!r} was never awaited, and so did nothing", RuntimeWarning, 1, future)

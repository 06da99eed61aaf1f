"""Waiting for the first of several things, or for one thing until a deadline.

A child runs only inside its parent's poll, so no two can finish at once.
"""

cimport cython
from libc.math cimport INFINITY

from wakeloop.aio.foreign cimport report
from wakeloop.combinators.group cimport Group, Raised, is_cancellation, raised
from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.csrc cimport wl_wake_set_collect, wl_waker
from wakeloop.runtime.runtime cimport random_below, require_runtime
from wakeloop.runtime.sleep cimport sleep_for, to_seconds

import reprlib

from wakeloop.core.errors import cancelled_error, discard
from wakeloop.scopes.timeout import TimeoutScope


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Select(Group):
    cdef object winner  # Its `(index, value)` or a `Raised`, while the losers wind down.
    cdef Py_ssize_t first  # The child that each poll begins with.
    cdef Py_ssize_t leader  # While there is no winner and this is committed: the child that is.

    cdef object poll_children(self, const wl_waker* waker):
        cdef Py_ssize_t index
        while self.next_woken() >= 0:
            pass
        if self.winner is None and self.cancellation is None:
            if not self.race():
                return RawPending
            self.cancel_children(None)
            if not self.unfinished:
                return self.take_winner()
            wl_wake_set_collect(self.woken)
            while self.next_woken() >= 0:
                pass
        for index in range(self.size):
            if self.children[index].is_due:
                self.wind_down(index)
        if self.unfinished:
            self.committed = self.winner is not None or any_is_committed(self.futures)
            return RawPending
        if self.winner is None:
            return raised(cancelled_error(*self.cancellation))
        return self.take_winner()

    cdef bint race(self) except -1:
        """Poll the children that are due, earliest first, and say whether one has won.

        A committed child is the only one to be polled, or another could win and strand its value.
        """
        cdef Py_ssize_t index
        if self.committed and (self.enter(self.leader) or self.committed):
            return self.winner is not None
        for index in range(self.size):
            if self.enter((self.first + index) % self.size) or self.committed:
                break
        return self.winner is not None

    cdef bint enter(self, Py_ssize_t index) except -1:
        """Poll one child in the race, if it is due, and say whether it has won."""
        if not self.children[index].is_due:
            return False
        outcome = self.poll_child(index)
        if outcome is RawPending:
            self.leader, self.committed = index, (<Future>self.futures[index]).committed
            return False
        self.winner = outcome if type(outcome) is Raised else (index, outcome)
        return True

    cdef int wind_down(self, Py_ssize_t index) except -1:
        outcome = self.poll_child(index)
        if outcome is RawPending or is_cancellation(outcome):
            return 0
        if self.winner is None:  # It has beaten the cancellation of them all.
            self.winner = outcome if type(outcome) is Raised else (index, outcome)
        elif type(outcome) is Raised:
            error = (<Raised>outcome).error
            report("a child of select() failed while it was being cancelled", error)
        elif outcome is not None:
            report(
                f"argument {index} of select() lost and was cancelled, yet went on to return "
                f"{reprlib.repr(outcome)}, which is dropped: to keep it, spawn() that coroutine "
                "and pass its task"
            )
        return 0

    cdef object take_winner(self):
        winner, self.winner = self.winner, None
        return winner

    cdef list let_go(self):
        winner = self.take_winner()
        if type(winner) is tuple:
            report(f"a select() was closed while it held its result, {reprlib.repr(winner)}")
        elif winner is not None and not is_cancellation(winner):
            report("a select() was closed while it held an error", (<Raised>winner).error)
        return Group.let_go(self)


cdef bint any_is_committed(list futures) except -1:
    return any(future is not None and (<Future>future).committed for future in futures)


def select(*awaitables, bint fair=False):
    """A future for `(index, value)` of the first to finish, or for its error.

    Of those that are ready, the earliest argument wins, or with `fair` a random one. The losers are
    closed or cancelled before they run again, and are waited for. A task passed in runs on.

    Cancelling it makes losers of them all. If one has won already, its value still arrives, and
    the task is cancelled at its next `await`.
    """
    if not awaitables:
        raise ValueError(
            "select() needs at least one awaitable: to wait for ever, await wakeloop.pending()"
        )
    cdef Select future = Select.__new__(Select)
    future.futures = check_awaitables(awaitables, "select")
    future.size = future.unfinished = len(future.futures)
    future.first = random_below(future.size) if fair else 0
    return future


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Timeout(Group):
    # The deadline is no child, so that polling it needs no budget. None once it has passed.
    cdef Future deadline
    cdef double seconds

    cdef object poll_children(self, const wl_waker* waker):
        cdef bint is_late = False
        if self.deadline is not None and self.cancellation is None:
            require_runtime("timeout()")
            is_late = self.deadline.raw_poll(waker, None) is not RawPending
        outcome = self.poll_if_due()
        if is_late and outcome is RawPending:
            self.deadline = None
            self.cancel_children(None)
            wl_wake_set_collect(self.woken)
            outcome = self.poll_if_due()
        if self.deadline is None and self.cancellation is None and is_cancellation(outcome):
            error = TimeoutError(f"timed out after {self.seconds:g} s")
            error.__cause__ = (<Raised>outcome).error
            return raised(error)
        return outcome

    cdef object poll_if_due(self):
        if not self.unfinished:  # It was a plain future, and has been closed.
            return raised(cancelled_error(*(self.cancellation or [None])))
        self.next_woken()
        outcome = self.poll_child(0) if self.children[0].is_due else RawPending
        self.committed = outcome is RawPending and (<Future>self.futures[0]).committed
        return outcome

    cdef list let_go(self):
        deadline, self.deadline = self.deadline, None
        if deadline is not None:
            deadline.raw_close()
        return Group.let_go(self)

    def __repr__(self):
        return f"timeout({self.seconds:g})"


def timeout(seconds, awaitable=...):
    """A future for the result of `awaitable`, if it comes within `seconds` of the first poll.

    Otherwise it is cancelled and waited for, and TimeoutError is raised. If it gives a result even
    so, that is returned, and so no message is lost.

    Cancelling this cancels `awaitable` in the same way. With no awaitable, it is a scope for
    `async with`. None is no limit.
    """
    if awaitable is ...:
        return TimeoutScope(seconds)
    cdef Timeout future = Timeout.__new__(Timeout)
    try:
        future.seconds = INFINITY if seconds is None else to_seconds(seconds, "timeout")
    except (TypeError, ValueError):
        discard(seconds)  # The arguments may be in the order of asyncio.wait_for().
        discard(awaitable)
        raise
    future.futures = check_awaitables((awaitable,), "timeout")
    future.size = future.unfinished = future.owns_tasks = 1
    future.deadline = sleep_for(future.seconds)
    return future

"""Waiting for the first of several things, or for one thing until a deadline.

A child runs only inside its parent's poll, so no two can finish at once.
"""

cimport cython
from libc.math cimport INFINITY

from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.loop.foreign cimport report
from wakeloop.runtime.completion cimport Failure, raised
from wakeloop.runtime.runtime cimport random_below, require_runtime
from wakeloop.runtime.sleep cimport sleep_for, to_seconds
from wakeloop.tasks.combinator cimport Combinator, has_winner, is_cancellation, put_back

import reprlib

from wakeloop.core.errors import discard
from wakeloop.tasks.timeout import TimeoutScope


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Select(Combinator):
    cdef Py_ssize_t first  # The child that each poll begins with.
    cdef Py_ssize_t winner  # The winning child's index, once `has_winner`.
    cdef tuple result  # (index, value), while the losers clean up.

    cdef object poll_children(self, const wl_waker* waker):
        cdef Py_ssize_t index
        while self.next_woken() >= 0:
            pass
        if not self.has_winner and self.cancellation is None:
            for index in range(self.size):
                if self.poll_contender((self.first + index) % self.size):
                    break
            else:
                return RawPending
            self.cancel_children(None, self.winner)
            while self.unfinished and self.next_woken() >= 0:
                pass
        for index in range(self.size):
            if self.children[index].needs_poll:
                child = self.futures[index]
                self.keep(index, child, self.poll_child(index))
        if self.unfinished:
            return RawPending
        result, self.result = self.result, None
        return self.take_failure() if result is None else result

    cdef bint poll_contender(self, Py_ssize_t index) except -1:
        """Poll one child of the race, if it needs that, and say whether it has won."""
        if not self.children[index].needs_poll:
            return False
        child = self.futures[index]
        outcome = self.poll_child(index)
        if outcome is not RawPending or has_winner(child):
            self.has_winner, self.winner = True, index
            self.keep(index, child, outcome)
        return self.has_winner

    cdef int keep(self, Py_ssize_t index, Future child, outcome) except -1:
        if outcome is RawPending:
            return 0
        if type(outcome) is Failure:
            return self.keep_failure(outcome)
        cdef bint has_won = self.has_winner and index == self.winner
        if (self.cancellation is not None or not has_won) and put_back(child, outcome):
            return 0
        if not self.has_winner and (self.failure is None or is_cancellation(self.failure)):
            # The value has beaten the cancellation of them all.
            self.has_winner, self.winner, has_won = True, index, True
        if has_won:
            self.result, self.giver = (index, outcome), child
        elif outcome is not None:
            report(
                f"argument {index} of select() lost and was cancelled, yet went on to return "
                f"{reprlib.repr(outcome)}, which is dropped: to keep it, spawn() that coroutine "
                "and pass its task"
            )
        return 0

    cdef bint do_begin_cancel(self, message) except -1:
        if self.result is not None and self.do_put_back(self.result):
            self.result = None
        return Combinator.do_begin_cancel(self, message)

    cdef bint do_put_back(self, result) except -1:
        return Combinator.do_put_back(self, result[1])

    cdef list take_children(self):
        result, self.result = self.result, None
        if result is not None and not self.do_put_back(result):
            report(f"a select() was closed while it held its result, {reprlib.repr(result)}")
        return Combinator.take_children(self)

    cdef str verdict(self):
        return f"branch {self.winner}" if self.has_winner else ""


def select(*awaitables, bint fair=False):
    """A future for `(index, value)` of the first to finish, or for its error.

    Of those that are ready, the earliest argument wins, or with `fair` a random one. The losers are
    closed or cancelled before they run again, and are waited for. A task passed in runs on.

    Cancelling it makes losers of them all. A winner's message or lock is put back. Any other value
    still arrives, and the task is cancelled at its next `await`.
    """
    if not awaitables:
        raise ValueError(
            "select() needs at least one awaitable: to wait for ever, await wakeloop.pending()"
        )
    cdef list checked = check_awaitables(awaitables, "select")
    cdef Select future = Select.__new__(Select)
    future.prepare(checked)
    future.first = random_below(future.size) if fair else 0
    return future


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Timeout(Combinator):
    cdef double seconds
    cdef Future deadline  # Not a child, so that polling the deadline needs no budget.
    cdef bint has_expired

    cdef object poll_children(self, const wl_waker* waker):
        cdef bint is_late = False
        if self.deadline is None:
            require_runtime("timeout()")
            self.deadline = sleep_for(self.seconds)
        if not self.has_expired:
            is_late = self.deadline.raw_poll(waker, None) is not RawPending
        outcome = self.poll_only_child()
        if is_late and outcome is RawPending:
            self.has_expired = True
            self.cancel_children(None, -1)
            outcome = self.poll_only_child()
        self.has_winner = self.has_expired or has_winner(self.futures[0])
        if self.has_expired and self.cancellation is None and is_cancellation(outcome):
            error = TimeoutError(f"timed out after {self.seconds:g} s")
            error.__cause__ = (<Failure>outcome).error
            return raised(error)
        return outcome

    cdef list take_children(self):
        deadline, self.deadline = self.deadline, None
        if deadline is not None:
            deadline.raw_close()
        return Combinator.take_children(self)

    cdef str verdict(self):
        return "timed out" if self.has_expired else "in time" if self.cancellation is None else ""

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
    cdef double limit
    try:
        limit = INFINITY if seconds is None else to_seconds(seconds, "timeout")
    except (TypeError, ValueError):
        discard(seconds)  # The arguments may be in the order of asyncio.wait_for().
        discard(awaitable)
        raise
    cdef list checked = check_awaitables((awaitable,), "timeout")
    cdef Timeout future = Timeout.__new__(Timeout)
    future.prepare(checked)
    future.seconds, future.owns_tasks = limit, True
    return future

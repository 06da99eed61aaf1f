"""Waiting for the first of several things.

A child runs only inside its parent's poll, so no two can finish at once.
"""

cimport cython

from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.runtime.completion cimport Failure
from wakeloop.runtime.runtime cimport random_below, report
from wakeloop.tasks.combinator cimport Combinator, has_winner, is_cancellation, put_back
from wakeloop.tasks.subtask cimport as_future

import reprlib
from bisect import bisect_left


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Select(Combinator):
    cdef Py_ssize_t first  # The child that each poll begins with.
    cdef Py_ssize_t winner  # The winning child's index, once `has_winner`.
    cdef tuple result  # (index, value), while the losers clean up.
    cdef bint waits_for_wakes  # Every child that needs a poll has been woken, so none is missed.

    cdef Future future_for(self, Py_ssize_t index, argument):
        return as_future(argument, False)  # A task that was passed in is only watched.

    cdef object poll_children(self, const wl_waker* waker):
        cdef Py_ssize_t index
        if not self.has_winner and self.cancellation is None:
            if not self.find_winner():
                return RawPending
            self.cancel_children(None, self.winner)
        for index in self.children_to_poll(0):
            if self.children[index].needs_poll:
                child = self.futures[index]
                self.keep(index, child, self.poll_child(index))
        if self.unfinished:
            return RawPending
        result, self.result = self.result, None
        return self.take_failure() if result is None else result

    cdef list children_to_poll(self, Py_ssize_t first):
        """Indices, in order from `first` and round again. A wide select polls few at a time."""
        cdef Py_ssize_t index
        cdef list indices = []
        while self.unfinished and (index := self.next_woken()) >= 0:
            indices.append(index)
        if self.waits_for_wakes:
            indices.sort()
        else:
            self.waits_for_wakes = True
            indices = [index for index in range(self.size) if self.children[index].needs_poll]
        if first:
            index = bisect_left(indices, first)
            return indices[index:] + indices[:index]
        return indices

    cdef bint find_winner(self) except -1:
        cdef Py_ssize_t index
        for index in self.children_to_poll(self.first):
            if self.poll_contender(index):
                return True
        return False

    cdef int cancel_children(self, message, Py_ssize_t spared) except -1:
        self.waits_for_wakes = False
        return Combinator.cancel_children(self, message, spared)

    cdef bint poll_contender(self, Py_ssize_t index) except -1:
        """Poll one child of the race, and say whether it has won."""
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
            self.result, self.source = (index, outcome), child
        elif not holds_nothing(outcome):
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


cdef bint holds_nothing(value) except -1:
    """Whether dropping the value loses nothing: it is None, or what a `join` of those gives."""
    cdef list values = [value]
    while values:
        value = values.pop()
        if type(value) is tuple:
            values += value
        elif value is not None:
            return False
    return True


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

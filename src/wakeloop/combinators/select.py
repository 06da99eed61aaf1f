"""Waiting for the first of several things."""

import functools
import reprlib
from collections.abc import Awaitable
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.children import Child
from wakeloop.combinators.combinator import (
    Combinator,
    cancel_children,
    report_failure,
    was_cancelled,
)
from wakeloop.combinators.supervisor import report
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context

T = TypeVar("T")


class Select(Combinator[tuple[int, T]]):
    _name = "select"
    _racing = True
    _owns_tasks = False

    _winning_index: int | None = None
    _winner: Child | None = None

    def _start(self) -> None:
        super()._start()
        for child in self._children:
            if isinstance(child.future, Branch):
                child.future._on_decided = functools.partial(self._decide, child.index)

    def _decide(self, index: int) -> None:
        if self._winning_index is None:
            self._winning_index = index
            if not self._is_cancelled:  # A second cancellation would cut their cleanup short.
                cancel_children(self._children, spare=index)
            self._announce_decision()

    def _poll_children(self, cx: Context) -> Poll[tuple[int, T]]:
        while child := self._children.poll(cx):
            if not self._is_cancelled or not was_cancelled(child):
                self._decide(child.index)
            if child.index == self._winning_index:
                self._winner = child
            else:
                report_loser(child)
        if self._children:
            return PENDING
        if self._winner is None:
            raise self._cancellation()
        return Ready((self._winner.index, self._winner.result()))

    def _release(self) -> list[Future[Any]]:
        self._winner = None
        return super()._release()


def report_loser(child: Child) -> None:
    report_failure(child, "select")
    if child.value is not None:
        report(
            f"argument {child.index} of select() lost and was cancelled, yet went on to return "
            f"{reprlib.repr(child.value)}, which is dropped: to keep it, spawn() that coroutine "
            "and pass its task"
        )


def select(*awaitables: Awaitable[T]) -> Future[tuple[int, T]]:
    """A future for `(index, value)` of the first to finish, or for its error.

    Of those that are ready at the start, the earliest argument wins. The losers are closed or
    cancelled before they can run again, and are waited for. A task that was passed in runs on.

    Cancelling it makes losers of them all. If one has won already, its value still arrives, and
    the task is cancelled at its next `await`.
    """
    if not awaitables:
        raise ValueError(
            "select() needs at least one awaitable: to wait for ever, await wakeloop.pending()"
        )
    return Select(awaitables)

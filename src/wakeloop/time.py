"""`timeout` and `interval`, which are built on `sleep`."""

import math
from asyncio import CancelledError
from collections.abc import AsyncIterator, Awaitable
from datetime import timedelta
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.combinator import Combinator, cancel_children
from wakeloop.core.errors import discard
from wakeloop.core.future import Future
from wakeloop.runtime.runtime import require_executor
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.runtime.sleep import now, sleep, sleep_until, to_seconds
from wakeloop.core.waker import Context

T = TypeVar("T")


class Timeout(Combinator[T]):
    __slots__ = ("_deadline", "_expired", "_seconds")
    _name = "timeout"
    _racing = True
    _owns_tasks = True

    def __init__(self, seconds: float, awaitable: Awaitable[T]) -> None:
        super().__init__([awaitable])
        self._seconds = seconds
        self._deadline = sleep(seconds)
        self._expired = False

    def _start(self) -> None:
        require_executor("timeout()")
        super()._start()
        for child in self._children:
            if isinstance(child.future, Branch):
                child.future._on_decided = self._on_decided

    def _poll_children(self, cx: Context) -> Poll[T]:
        # The deadline is no child, so that a greedy child cannot use up its share of the budget.
        is_timing = not self._expired and not self._is_cancelled
        is_due = is_timing and self._deadline.poll(cx) is not PENDING
        child = self._children.poll(cx)
        if child is None and is_due:
            self._expired = True
            cancel_children(self._children)
            child = self._children.poll(cx)
        if self._children:
            return PENDING
        try:
            if child is None:  # It was a plain future, and has been closed.
                raise self._cancellation()
            return Ready(child.result())
        except CancelledError as cancellation:
            if self._is_cancelled or not self._expired:
                raise
            raise TimeoutError(f"timed out after {self._seconds:g} s") from cancellation

    def _release(self) -> list[Future[Any]]:
        return [*super()._release(), self._deadline]

    def __repr__(self) -> str:
        return f"timeout({self._seconds:g})"


def timeout(seconds: float | timedelta, awaitable: Awaitable[T]) -> Future[T]:
    """A future for the result of `awaitable`, if it comes within `seconds` of the first poll.

    Otherwise it is cancelled and waited for, and TimeoutError is raised. If it gives a result even
    so, that is returned, and so no message is lost.

    Cancelling this cancels `awaitable` in the same way. If a result comes even so, it arrives, and
    the task is cancelled at its next `await`.
    """
    try:
        limit = to_seconds(seconds, "timeout")
    except (TypeError, ValueError):
        discard(seconds)  # The arguments may be in the order of asyncio.wait_for().
        discard(awaitable)
        raise
    return Timeout(limit, awaitable)


class Interval(AsyncIterator[float]):
    def __init__(self, period: float) -> None:
        self.period = period
        self.start: float | None = None
        self.ticks = 0

    def __anext__(self) -> Future[float]:
        return Tick(self)

    def next_deadline(self) -> float:
        if self.start is None:
            self.start = now()
        # Multiplied and not added up, so that rounding errors do not add up either.
        return self.start + (self.ticks + 1) * self.period

    def __repr__(self) -> str:
        return f"interval({self.period:g})"


class Tick(Future[float]):
    def __init__(self, interval: Interval) -> None:
        self.interval = interval
        self.deadline = math.nan
        self.sleep: Future[None] | None = None

    def poll(self, cx: Context) -> Poll[float]:
        if self.sleep is None:
            require_executor("interval()")
        elif self.sleep.poll(cx) is PENDING:
            return PENDING
        elif self.deadline == self.interval.next_deadline():  # No other task has had this tick.
            self.interval.ticks += 1
            return Ready(self.deadline)
        self.deadline = self.interval.next_deadline()
        self.sleep = sleep_until(self.deadline)
        return self.poll(cx)

    def close(self) -> None:
        if self.sleep is not None:
            self.sleep.close()

    def __repr__(self) -> str:
        return f"anext({self.interval!r})"


def interval(period: float | timedelta) -> AsyncIterator[float]:
    """An async iterator that ticks each `period`, and gives the time for which the tick was due.

    Tick n is due n periods after the first poll, so it does not drift, and ticks that a slow
    reader has missed come at once. Cancelling the wait for a tick does not use it up.
    """
    seconds = to_seconds(period, "interval")
    if seconds <= 0:
        raise ValueError(
            f"interval() needs a period above zero, not {period!r}: "
            "to let other tasks run, await wakeloop.yield_now()"
        )
    return Interval(seconds)

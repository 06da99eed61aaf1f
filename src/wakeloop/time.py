"""`interval`, which is built on `sleep`."""

import math
from collections.abc import AsyncIterator
from datetime import timedelta

from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context
from wakeloop.runtime.runtime import require_executor
from wakeloop.runtime.sleep import now, sleep_until, to_seconds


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

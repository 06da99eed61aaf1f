"""`interval`, which is built on `sleep`."""

import contextlib
import heapq
import math
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Literal

from wakeloop.core.future import Future, PythonMustAwait
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context
from wakeloop.runtime.runtime import require_executor
from wakeloop.runtime.sleep import now, sleep_until, to_seconds


class Interval(AsyncIterator[float]):
    def __init__(self, period: float, skips: bool) -> None:
        self.period, self.skips = period, skips
        self.start: float | None = None
        self.ticks = 0
        self.returned_ticks: list[float] = []
        self.has_just_ticked = False

    def __anext__(self) -> Future[float]:
        return Tick(self)

    def next_deadline(self) -> float:
        if self.start is None:
            self.start = now()
        # Multiplied and not added up, so that rounding errors do not add up either.
        return self.start + (self.ticks + 1) * self.period

    def take_tick(self, deadline: float) -> float:
        """Count the tick that was due at `deadline`. Returns the time of the one to give."""
        self.ticks += 1
        self.has_just_ticked = True
        if self.skips and self.start is not None:
            time = now()
            self.ticks = max(self.ticks, int((time - self.start) / self.period) - 1)
            for _ in range(2):  # The division may have rounded either way.
                if self.next_deadline() <= time:
                    self.ticks += 1
            return self.start + self.ticks * self.period
        return deadline

    def __repr__(self) -> str:
        return f"interval({self.period:g})"


class Tick(PythonMustAwait[float]):
    def __init__(self, interval: Interval) -> None:
        self.interval = interval
        self.deadline = math.nan
        self.sleep: Future[None] | None = None

    def poll(self, cx: Context) -> Poll[float]:
        self.was_used = True
        if self.interval.returned_ticks:
            with contextlib.suppress(IndexError):  # A task on another worker was quicker.
                return Ready(heapq.heappop(self.interval.returned_ticks))
        if self.sleep is None:
            require_executor("interval()")
        elif self.sleep.poll(cx) is PENDING:
            return PENDING
        elif self.deadline == self.interval.next_deadline():  # No other task has had this tick.
            return Ready(self.interval.take_tick(self.deadline))
        self.deadline = self.interval.next_deadline()
        self.sleep = sleep_until(self.deadline)
        has_just_ticked, self.interval.has_just_ticked = self.interval.has_just_ticked, False
        if has_just_ticked and self.deadline <= now():
            # A reader that is slower than the period would otherwise never let other tasks run.
            cx.waker.wake_by_ref()
            return PENDING
        return self.poll(cx)

    def close(self) -> None:
        self.was_used = True
        if self.sleep is not None:
            self.sleep.close()

    def put_back(self, value: float) -> bool:
        heapq.heappush(self.interval.returned_ticks, value)
        return True

    def __repr__(self) -> str:
        return f"anext({self.interval!r})"


def interval(
    period: float | timedelta, missed: Literal["burst", "skip"] = "burst"
) -> AsyncIterator[float]:
    """An async iterator that ticks each `period`, and gives the time for which the tick was due.

    Tick n is due n periods after the first poll, so it does not drift. Ticks that a slow reader
    has missed come a turn apart, or with `missed="skip"` only the newest does. Cancelling the
    wait for a tick does not use it up.
    """
    seconds = to_seconds(period, "interval")
    if seconds <= 0:
        raise ValueError(
            f"interval() needs a period above zero, not {period!r}: "
            "to let other tasks run, await wakeloop.yield_now()"
        )
    if missed not in ("burst", "skip"):
        raise ValueError(f"interval()'s missed must be 'burst' or 'skip', not {missed!r}")
    return Interval(seconds, missed == "skip")

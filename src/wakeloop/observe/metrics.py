"""`metrics()`: a snapshot of what an executor has counted."""

import asyncio
import itertools
from typing import NamedTuple

from wakeloop.loop.all_tasks import count_tasks
from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.connections import connections_of
from wakeloop.observe.probe import counters_of
from wakeloop.observe.stalls import STALLS_KEPT, Stall
from wakeloop.runtime.runtime import require_executor


class Histogram(NamedTuple):
    buckets: tuple[tuple[float, int], ...]
    """An upper bound in seconds, and how many were above the bound before it and within this."""

    def quantile(self, q: float) -> float:
        """The upper bound of the bucket that holds that quantile, from 0 to 1. 0 if empty."""
        if not 0 <= q <= 1:
            raise ValueError(f"a quantile is from 0 to 1, not {q!r}")
        totals = list(itertools.accumulate(count for _, count in self.buckets))
        for (bound, _), total in zip(self.buckets, totals, strict=True):
            if total and total >= q * totals[-1]:
                return bound
        return 0.0


class Metrics(NamedTuple):
    tasks_alive: int
    tasks_spawned: int
    polls: int
    """Steps of tasks, and calls of callbacks."""
    queued: int
    timers: int
    descriptors: int
    blocking_queued: int
    busy_seconds: float
    idle_seconds: float
    lag: Histogram
    """How long the loop's turns took, and so how long something ready may have had to wait."""
    stall_count: int
    stalls: tuple[Stall, ...]
    """The last few steps that took over 0.1 s, oldest first."""
    connections: int
    """Open stream transports, and streams of `wakeloop.net`."""
    write_buffer_bytes: int
    """What those have yet to send."""


def metrics(loop: asyncio.AbstractEventLoop | None = None) -> Metrics:
    """A snapshot of this thread's executor, or from any thread of the one whose loop is given."""
    if loop is None:
        loop = require_executor("metrics()")
    if not isinstance(loop, EventLoop):
        raise TypeError(f"metrics() needs a wakeloop loop, not {loop!r}")
    return snapshot(loop, count_tasks(loop), unsent_bytes_of(loop))


def unsent_bytes_of(loop: EventLoop) -> list[int]:
    return [unsent for unsent, _ in connections_of(loop)]


def snapshot(loop: EventLoop, tasks_on_loop: int, unsent_bytes: list[int]) -> Metrics:
    """Tasks and connections can be counted only by listing them all, which the caller does."""
    meters, counts = counters_of(loop)
    busy, idle = zip(*(meter.read_time() for meter in meters), strict=True)
    stalls = sorted(stall for meter in meters for stall in meter.stalls.copy())
    jobs = getattr(loop._default_executor, "_work_queue", None)
    return Metrics(
        tasks_alive=counts.pop("tasks_alive") + tasks_on_loop,
        polls=sum(meter.polls for meter in meters),
        blocking_queued=0 if jobs is None or loop._executor_shutdown_called else jobs.qsize(),
        busy_seconds=sum(busy),
        idle_seconds=sum(idle),
        lag=Histogram(meters[0].read_turns()[0]),
        stall_count=sum(meter.stall_count for meter in meters),
        stalls=tuple(stall for _, stall in stalls[-STALLS_KEPT:]),
        connections=len(unsent_bytes),
        write_buffer_bytes=sum(unsent_bytes),
        **counts,
    )

"""What `wakeloop ps` and the dump signal show: metrics, stalls and tasks, but no data."""

import contextlib
import os
import sys
import time
from typing import Any

from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.dump import Dump
from wakeloop.observe.metrics import Histogram, metrics
from wakeloop.observe.probe import counters_of, open_loops
from wakeloop.observe.process import describe_descriptors, describe_threads, descriptors
from wakeloop.observe.stalls import Stall
from wakeloop.observe.words import count, duration, printable, size

RECENT_SECONDS = 60
OTHER_LOOPS = ("uvloop", "zuvloop", "rloop", "winloop")


def report() -> dict[str, Any]:
    """Every open executor, as data for JSON."""
    executors, threads = [], describe_threads()
    for loop in open_loops():
        numbers = metrics(loop)._asdict()
        numbers["lag"] = turns_of(loop, 0)
        numbers["recent_lag"] = turns_of(loop, max(time.monotonic() - RECENT_SECONDS, 0))
        stalls = [stall._asdict() for stall in numbers.pop("stalls")]
        dump = Dump(loop, with_reprs=False).text()
        executors.append({"metrics": numbers, "stalls": stalls, "dump": dump})
    process = {"pid": os.getpid(), "descriptors": descriptors(), "threads": threads}
    other_loops = [name for name in OTHER_LOOPS if name in sys.modules]
    return process | {"executors": executors, "other_loops": other_loops}


def turns_of(loop: EventLoop, since: float) -> dict[str, float]:
    buckets, longest = counters_of(loop)[0][0].read_turns(since)
    p50, p99 = (min(Histogram(buckets).quantile(q), longest) for q in (0.5, 0.99))
    return {"p50": p50, "p99": p99, "max": longest}


def as_text(data: dict[str, Any]) -> str:
    lines = [f"Process {data['pid']} has {count(len(data['executors']), 'wakeloop executor')}."]
    if not data["executors"] and (names := data.get("other_loops")):
        lines.append(f"It has imported {' and '.join(names)}, and may be running on that instead.")
    for executor in data["executors"]:
        numbers = executor["metrics"]
        p50, p99, longest = map(duration, numbers["recent_lag"].values())
        unsent = size(numbers["write_buffer_bytes"])
        lines += [
            "",
            "Tasks:   {tasks_alive:,} alive, {tasks_spawned:,} spawned, {polls:,} polls".format(
                **numbers
            ),
            "Waiting: {queued:,} ready, {timers:,} on timers, {descriptors:,} on descriptors, "
            "{blocking_queued:,} for a thread".format(**numbers),
            f"Time:    {duration(numbers['busy_seconds'])} busy, "
            f"{duration(numbers['idle_seconds'])} idle",
            f"Turns:   p50 within {p50}, p99 within {p99}, max {longest}, in the last minute",
            f"Streams: {numbers['connections']:,} open, {unsent} unsent",
            f"Stalls:  {numbers['stall_count']:,}",
            *(f"  {Stall(**stall)}" for stall in executor["stalls"]),
            "",
            *executor["dump"].splitlines(),
        ]
    for section in filter(None, [describe_descriptors(data["descriptors"]), data["threads"]]):
        lines += ["", *section.splitlines()]
    return "".join(f"{printable(line)}\n" for line in lines)


def print_report(*_: object) -> None:
    # Not by `sys.stderr`, which the signal may have interrupted.
    with (
        contextlib.suppress(OSError),
        open(2, "w", errors="backslashreplace", closefd=False) as stderr,
    ):
        stderr.write(as_text(report()))

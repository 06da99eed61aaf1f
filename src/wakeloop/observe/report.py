"""What `wakeloop ps` and the dump signal show: metrics, stalls and tasks, but no data."""

import contextlib
import os
import signal
import threading
from typing import Any

from wakeloop.observe.dump import Dump
from wakeloop.observe.metrics import metrics
from wakeloop.observe.probe import open_loops
from wakeloop.observe.stall import Stall
from wakeloop.observe.words import count, duration, printable

QUANTILES = {"p50": 0.5, "p99": 0.99, "max": 1}


def report() -> dict[str, Any]:
    """Every open executor, as data for JSON."""
    executors = []
    for loop in open_loops():
        snapshot = metrics(loop)
        numbers = snapshot._asdict()
        numbers["lag"] = {name: snapshot.lag.quantile(q) for name, q in QUANTILES.items()}
        stalls = [stall._asdict() for stall in numbers.pop("stalls")]
        dump = Dump(loop, with_reprs=False).text()
        executors.append({"metrics": numbers, "stalls": stalls, "dump": dump})
    return {"pid": os.getpid(), "executors": executors}


def as_text(data: dict[str, Any]) -> str:
    lines = [f"Process {data['pid']} has {count(len(data['executors']), 'wakeloop executor')}."]
    for executor in data["executors"]:
        numbers = executor["metrics"]
        lag = ", ".join(f"{name} {duration(seconds)}" for name, seconds in numbers["lag"].items())
        lines += [
            "",
            "Tasks:   {tasks_alive:,} alive, {tasks_spawned:,} spawned, {polls:,} polls".format(
                **numbers
            ),
            "Waiting: {queued:,} ready, {timers:,} on timers, {descriptors:,} on descriptors, "
            "{blocking_queued:,} for a thread".format(**numbers),
            f"Time:    {duration(numbers['busy_seconds'])} busy, "
            f"{duration(numbers['idle_seconds'])} idle",
            f"Turns:   within {lag}",
            f"Stalls:  {numbers['stall_count']:,}",
            *(f"  {Stall(**stall)}" for stall in executor["stalls"]),
            "",
            *executor["dump"].splitlines(),
        ]
    return "".join(f"{printable(line)}\n" for line in lines)


def print_on_signal(name: str) -> None:
    """Unless the program handles that signal. Only the main thread can set a handler."""
    number = getattr(signal.Signals, "SIG" + name.upper().removeprefix("SIG"), None)
    if number is None or number in (signal.SIGKILL, signal.SIGSTOP):
        raise ValueError(f"WAKELOOP_DUMP_SIGNAL is {name!r}: set it to a signal such as USR2")
    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and signal.getsignal(number) == signal.SIG_DFL:
        signal.signal(number, print_report)


def print_report(*_: object) -> None:
    # Not by `sys.stderr`, which the signal may have interrupted.
    with (
        contextlib.suppress(OSError),
        open(2, "w", errors="backslashreplace", closefd=False) as stderr,
    ):
        stderr.write(as_text(report()))

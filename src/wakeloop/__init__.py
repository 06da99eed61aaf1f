"""Rust's async model for Python: a Future is polled, and a Waker has it polled again."""

import importlib
from typing import TYPE_CHECKING

from wakeloop.attach import doorbell
from wakeloop.core.basics import pending, poll_fn, ready, yield_now
from wakeloop.core.coroutine import CoroutineState, into_future
from wakeloop.core.errors import LostWakeError
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.python_vtable import RawWaker, RawWakerVTable
from wakeloop.core.waker import AtomicWaker, Context, Waker
from wakeloop.executor import Executor, run
from wakeloop.loop.event_loop import EventLoop, new_event_loop, new_loop_hooks
from wakeloop.loop.policy import HAS_POLICIES, install
from wakeloop.loop.task import Task, current_task
from wakeloop.observe.stalls import Stall
from wakeloop.runtime.sleep import now, sleep, sleep_until
from wakeloop.tasks.spawn import spawn, spawn_local

__version__ = "0.3.0"
__all__ = [
    "PENDING",
    "AtomicWaker",
    "BroadcastReceiver",
    "ChannelClosed",
    "ChannelEmpty",
    "ChannelFull",
    "Context",
    "CoroutineState",
    "Event",
    "EventLoop",
    "Executor",
    "Future",
    "Lagged",
    "Lock",
    "LostWakeError",
    "Metrics",
    "OneshotReceiver",
    "OneshotSender",
    "Poll",
    "RawWaker",
    "RawWakerVTable",
    "Ready",
    "Receiver",
    "Semaphore",
    "Sender",
    "Stall",
    "Task",
    "TaskGroup",
    "TimeoutScope",
    "Unordered",
    "Waker",
    "WatchReceiver",
    "broadcast",
    "channel",
    "current_task",
    "dump",
    "get_include",
    "install",
    "interval",
    "into_future",
    "join",
    "metrics",
    "net",
    "new_event_loop",
    "now",
    "on_hang",
    "on_stall",
    "oneshot",
    "pending",
    "poll_fn",
    "ready",
    "run",
    "run_process",
    "select",
    "signals",
    "sleep",
    "sleep_until",
    "spawn",
    "spawn_blocking",
    "spawn_local",
    "timeout",
    "trace",
    "uncancellable",
    "watch",
    "yield_now",
]
if HAS_POLICIES:
    from wakeloop.loop.policy import EventLoopPolicy as EventLoopPolicy

    __all__ += ["EventLoopPolicy"]

doorbell.listen()
# Again with each loop, since a server may reset the signals of a worker that it has forked.
new_loop_hooks.append(doorbell.listen)

# The names that a plain asyncio program does not need, by module.
_LAZY_NAMES = {
    "native": "get_include",
    "observe.dump": "dump",
    "observe.metrics": "Metrics metrics",
    "observe.stalls": "on_hang on_stall",
    "service.processes": "run_process",
    "service.signals": "signals",
    "sync.broadcast": "BroadcastReceiver Lagged WatchReceiver broadcast",
    "sync.channel": "ChannelClosed ChannelEmpty ChannelFull Receiver Sender channel",
    "sync.locks": "Event Lock Semaphore",
    "sync.oneshot": "OneshotReceiver OneshotSender oneshot",
    "sync.watch": "watch",
    "tasks.blocking": "spawn_blocking",
    "tasks.combinator": "uncancellable",
    "tasks.interval": "interval",
    "tasks.join": "join",
    "tasks.select": "select",
    "tasks.task_group": "TaskGroup",
    "tasks.timeout": "TimeoutScope timeout",
    "tasks.unordered": "Unordered",
}

if TYPE_CHECKING:
    from wakeloop import net, trace
    from wakeloop.native import get_include
    from wakeloop.observe.dump import dump
    from wakeloop.observe.metrics import Metrics, metrics
    from wakeloop.observe.stalls import on_hang, on_stall
    from wakeloop.service.processes import run_process
    from wakeloop.service.signals import signals
    from wakeloop.sync.broadcast import BroadcastReceiver, Lagged, WatchReceiver, broadcast
    from wakeloop.sync.channel import (
        ChannelClosed,
        ChannelEmpty,
        ChannelFull,
        Receiver,
        Sender,
        channel,
    )
    from wakeloop.sync.locks import Event, Lock, Semaphore
    from wakeloop.sync.oneshot import OneshotReceiver, OneshotSender, oneshot
    from wakeloop.sync.watch import watch
    from wakeloop.tasks.blocking import spawn_blocking
    from wakeloop.tasks.combinator import uncancellable
    from wakeloop.tasks.interval import interval
    from wakeloop.tasks.join import join
    from wakeloop.tasks.select import select
    from wakeloop.tasks.task_group import TaskGroup
    from wakeloop.tasks.timeout import TimeoutScope, timeout
    from wakeloop.tasks.unordered import Unordered
else:

    def __getattr__(name):
        """Loads every lazy name at once. A later load could find no descriptor free."""
        if name not in __all__:
            raise AttributeError(f"module 'wakeloop' has no attribute {name!r}")
        for package in ("net", "trace"):
            importlib.import_module(f"wakeloop.{package}")
        for path, names in _LAZY_NAMES.items():
            module = importlib.import_module(f"wakeloop.{path}")
            for each in names.split():
                globals().setdefault(each, getattr(module, each))
        # While a module has this function, CPython looks all of its names up the slow way.
        globals().pop("__getattr__", None)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})

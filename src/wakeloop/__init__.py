"""Rust's async model for Python: a Future is polled, and a Waker has it polled again."""

import asyncio
import importlib
import sys
from typing import TYPE_CHECKING

from wakeloop import net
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
from wakeloop.loop.task import Task, current_task
from wakeloop.observe.stalls import Stall, on_hang, on_stall
from wakeloop.runtime.sleep import now, sleep, sleep_until
from wakeloop.tasks.spawn import spawn, spawn_local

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
if hasattr(asyncio, "set_event_loop_policy"):  # Python 3.16 has no policies.
    __all__ += ["EventLoopPolicy"]

doorbell.listen()
# Again with each loop, since a server may reset the signals of a worker that it has forked.
new_loop_hooks.append(doorbell.listen)

# The names that a plain asyncio program does not need, by module. Each is loaded at its first use.
_LAZY_NAMES = {
    "loop.policy": "EventLoopPolicy install",
    "native": "get_include",
    "observe.dump": "dump",
    "observe.metrics": "Metrics metrics",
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
    from wakeloop import trace
    from wakeloop.loop.policy import EventLoopPolicy as EventLoopPolicy
    from wakeloop.loop.policy import install
    from wakeloop.native import get_include
    from wakeloop.observe.dump import dump
    from wakeloop.observe.metrics import Metrics, metrics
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

    __version__: str
else:

    def _load(name):
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("wakeloop")
        if name not in _MODULE_OF:
            return importlib.import_module(f"wakeloop.{name}")
        return getattr(importlib.import_module(f"wakeloop.{_MODULE_OF[name]}"), name)

    class _LazyName:
        """A module's `__getattr__` would do, but then CPython looks every name up the slow way."""

        def __init__(self, name):
            self.name = name

        def __get__(self, module, _):
            return self if module is None else globals().setdefault(self.name, _load(self.name))

    def __dir__():
        return sorted({*globals(), *__all__})

    _MODULE_OF = {name: module for module, names in _LAZY_NAMES.items() for name in names.split()}
    sys.modules[__name__].__class__ = type(
        "module",
        (type(sys),),
        {name: _LazyName(name) for name in [*_MODULE_OF, "native", "trace", "__version__"]},
    )

"""Rust's async model for Python: a Future is polled, and a Waker has it polled again."""

import importlib
from typing import TYPE_CHECKING

from wakeloop import net
from wakeloop.aio.spawn import current_task, spawn, spawn_local
from wakeloop.aio.task import Task
from wakeloop.blocking import spawn_blocking
from wakeloop.combinators.join import join
from wakeloop.combinators.select import select, timeout
from wakeloop.combinators.unordered import Unordered
from wakeloop.core.basics import pending, poll_fn, ready, yield_now
from wakeloop.core.coroutine import CoroutineState, into_future
from wakeloop.core.errors import LostWakeError
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context, RawWaker, RawWakerVTable, Waker
from wakeloop.event_loop import new_event_loop
from wakeloop.executor import Executor, run
from wakeloop.native import get_include
from wakeloop.runtime.sleep import now, sleep, sleep_until
from wakeloop.scopes.task_group import TaskGroup
from wakeloop.scopes.timeout import TimeoutScope
from wakeloop.sync.broadcast import BroadcastReceiver, Lagged, broadcast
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
from wakeloop.sync.watch import WatchReceiver, watch
from wakeloop.time import interval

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
    "Executor",
    "Future",
    "Lagged",
    "Lock",
    "LostWakeError",
    "OneshotReceiver",
    "OneshotSender",
    "Poll",
    "RawWaker",
    "RawWakerVTable",
    "Ready",
    "Receiver",
    "Semaphore",
    "Sender",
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
    "interval",
    "into_future",
    "join",
    "net",
    "new_event_loop",
    "now",
    "oneshot",
    "pending",
    "poll_fn",
    "ready",
    "run",
    "select",
    "sleep",
    "sleep_until",
    "spawn",
    "spawn_blocking",
    "spawn_local",
    "timeout",
    "trace",
    "watch",
    "yield_now",
]

if TYPE_CHECKING:
    from wakeloop import trace
    from wakeloop.trace import dump
else:

    def __getattr__(name):
        # The tools that watch a run stand above the runtime, and load only when asked for.
        if name not in ("dump", "trace"):
            raise AttributeError(f"module 'wakeloop' has no attribute {name!r}")
        trace = importlib.import_module("wakeloop.trace")
        return trace if name == "trace" else trace.dump

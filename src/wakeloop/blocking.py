"""Blocking calls, run on a thread pool so that the executor goes on."""

import concurrent.futures
import contextvars
import inspect
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from wakeloop.aio.task import Task, spawn
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context
from wakeloop.runtime.runtime import require_executor

T = TypeVar("T")
Args = TypeVarTuple("Args")


class BlockingJob(Future[T]):
    def __init__(self, job: concurrent.futures.Future[T], name: str) -> None:
        self.job, self.name = job, name
        self.waker = waker = AtomicWaker()
        job.add_done_callback(lambda _: waker.wake())

    def poll(self, cx: Context) -> Poll[T]:
        self.waker.register(cx.waker)
        return Ready(self.job.result()) if self.job.done() else PENDING

    def close(self) -> None:
        self.job.cancel()

    def __repr__(self) -> str:
        return f"spawn_blocking({self.name})"


def spawn_blocking(function: Callable[[*Args], T], /, *args: *Args) -> Task[T]:
    """Start `function(*args)` on the loop's thread pool, in a copy of the current context.

    Cancelling the task stops a call that has not begun. One that has runs to its end.
    """
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise TypeError(
            f"spawn_blocking() needs a plain function and then its arguments, not {function!r}: "
            "a coroutine goes to spawn()"
        )
    loop = require_executor("spawn_blocking()")
    job = loop._submit(None, contextvars.copy_context().run, function, *args)
    future = BlockingJob(job, getattr(function, "__qualname__", type(function).__name__))
    loop._hold_clock(job)
    return spawn(future)

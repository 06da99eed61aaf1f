"""Blocking calls, run on a thread pool so that the executor goes on."""

import contextvars
import inspect
from asyncio import CancelledError
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import TypeVar, TypeVarTuple

from wakeloop.aio.spawn import spawn
from wakeloop.aio.task import Task
from wakeloop.aio.thread_pool import fit_to_raise
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context
from wakeloop.runtime.runtime import require_executor

T = TypeVar("T")
Args = TypeVarTuple("Args")


class BlockingJob(Future[T]):
    """The future of a call, and the `Reply` to which the pool gives its outcome."""

    __slots__ = ("is_wanted", "name", "outcome", "waker")

    def __init__(self, name: str) -> None:
        self.name, self.is_wanted, self.waker = name, True, AtomicWaker()
        self.outcome: Poll[T] | BaseException = PENDING

    def poll(self, cx: Context) -> Poll[T]:
        if self.outcome is PENDING:
            self.waker.register(cx.waker)
        outcome = self.outcome
        if not isinstance(outcome, BaseException):
            return outcome
        try:
            raise outcome
        finally:
            outcome = self.outcome = PENDING  # The traceback holds this frame.

    def close(self) -> None:
        self.is_wanted = False

    def __repr__(self) -> str:
        return f"spawn_blocking({self.name})"

    def set_running_or_notify_cancel(self) -> bool:
        return self.is_wanted

    def set_result(self, result: T, /) -> None:
        self.outcome = Ready(result)
        self.waker.wake()

    def set_exception(self, error: BaseException, /) -> None:
        self.outcome = fit_to_raise(error)
        self.waker.wake()

    def cancel(self) -> None:
        self.set_exception(CancelledError())


def is_async(function: object) -> bool:
    """As `inspect.iscoroutinefunction`, which takes as long as all the rest of a short call."""
    if type(function) is FunctionType and not vars(function):
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    return type(function) not in (type, BuiltinFunctionType) and inspect.iscoroutinefunction(
        function
    )


def spawn_blocking(function: Callable[[*Args], T], /, *args: *Args) -> Task[T]:
    """Start `function(*args)` on the loop's thread pool, in a copy of the current context.

    Cancelling the task stops a call that has not begun. One that has runs to its end.
    """
    if not callable(function) or is_async(function):
        raise TypeError(
            f"spawn_blocking() needs a plain function and then its arguments, not {function!r}: "
            "a coroutine goes to spawn()"
        )
    loop = require_executor("spawn_blocking()")
    job: BlockingJob[T] = BlockingJob(getattr(function, "__qualname__", type(function).__name__))
    loop._start_job(contextvars.copy_context().run, (function, *args), job)
    return spawn(job)

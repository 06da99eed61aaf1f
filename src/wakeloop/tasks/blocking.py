"""Blocking calls, run on a thread pool so that the executor goes on."""

import contextlib
import contextvars
import inspect
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import TypeVar, TypeVarTuple

from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context
from wakeloop.loop.task import Task
from wakeloop.loop.thread_pool import fit_to_raise
from wakeloop.runtime.runtime import require_executor
from wakeloop.sync.channel import ChannelClosed
from wakeloop.tasks.spawn import spawn_job

T = TypeVar("T")
Args = TypeVarTuple("Args")


class BlockingJob(Future[T]):
    """The future of a call, and the `Reply` to which the pool gives its outcome."""

    __slots__ = ("errors", "is_wanted", "loop", "name", "result", "waker")
    _is_blocking_call = True  # So a close lets its task run.

    def __init__(self, name: str, loop: AbstractEventLoop) -> None:
        self.name, self.loop, self.is_wanted, self.waker = name, loop, True, AtomicWaker()
        self.result: Poll[T] = PENDING
        self.errors: list[BaseException] = []  # Of two threads, only one can pop the error.

    def poll(self, cx: Context) -> Poll[T]:
        if self.result is PENDING:
            self.waker.register(cx.waker)
        if self.errors:
            raise self.errors.pop()
        return self.result

    def close(self) -> None:
        self.is_wanted = False
        self.report_error()

    def report_error(self) -> None:
        """The call's task was cancelled, so no `await` will raise the call's error."""
        with contextlib.suppress(IndexError, RuntimeError):  # No error, or the loop has closed.
            # These two are how a call is told to stop.
            if not isinstance(error := self.errors.pop(), (CancelledError, ChannelClosed)):
                report = {"message": f"{self!r} failed after it was cancelled", "exception": error}
                self.loop.call_soon_threadsafe(self.loop.call_exception_handler, report)

    def __repr__(self) -> str:
        return f"spawn_blocking({self.name})"

    def set_running_or_notify_cancel(self) -> bool:
        return self.is_wanted

    def set_result(self, result: T, /) -> None:
        self.result = Ready(result)
        self.waker.wake()

    def set_exception(self, error: BaseException, /) -> None:
        self.errors.append(fit_to_raise(error))
        self.waker.wake() if self.is_wanted else self.report_error()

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

    Cancelling the task stops a call that has not begun. One that has runs to its end, and its
    error then goes to the loop's exception handler.
    """
    if not callable(function) or is_async(function):
        raise TypeError(
            f"spawn_blocking() needs a plain function and then its arguments, not {function!r}: "
            "a coroutine goes to spawn()"
        )
    loop = require_executor("spawn_blocking()")
    name = getattr(function, "__qualname__", type(function).__name__)
    job: BlockingJob[T] = BlockingJob(name, loop)
    loop._start_job(contextvars.copy_context().run, (function, *args), job)
    return spawn_job(job)

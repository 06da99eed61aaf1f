"""The model's errors, and what can be awaited. Cancellation is asyncio's exception."""

import inspect
import operator
import sys
import threading
from asyncio import CancelledError as CancelledError
from asyncio import InvalidStateError as InvalidStateError
from collections.abc import Awaitable, Coroutine
from typing import TypeVar

T = TypeVar("T")


class LostWakeError(RuntimeError):
    """A future answered PENDING, and no waker is left that could have it polled again."""


def lost_wake(culprit: str) -> LostWakeError:
    return LostWakeError(
        f"{culprit} returned PENDING, and no waker is left to wake its task: poll() must keep "
        "cx.waker, and something must wake it before dropping it. To wait for ever on purpose, "
        "await wakeloop.pending()."
    )


def require_awaitable(candidate: object, caller: str) -> None:
    """Raise a TypeError that guesses at the mistake, unless `candidate` can be awaited."""
    if inspect.isawaitable(candidate):
        return
    name = getattr(candidate, "__name__", "it")
    if inspect.iscoroutinefunction(candidate):
        hint = f"call it first, as in {name}()"
    elif inspect.isasyncgen(candidate) or inspect.isasyncgenfunction(candidate):
        hint = "an async generator is read with `async for`, inside a coroutine"
    elif isinstance(candidate, type) and hasattr(candidate, "__await__"):
        hint = f"make an instance first, as in {name}()"
    elif callable(candidate):
        hint = "call an async function first, or give a blocking one to spawn_blocking()"
    else:
        hint = "pass what an `async def` function returns"
    raise TypeError(f"{caller}() needs a coroutine or a Future, not {candidate!r}: {hint}")


def check_at_least_one(count: int, what: str) -> int:
    """A capacity or a limit, as an `int` that C can hold."""
    if not hasattr(count, "__index__"):
        raise TypeError(f"{what} is a whole number, not {count!r}")
    if operator.index(count) < 1:
        raise ValueError(f"{what} must be at least 1, not {count}")
    return min(operator.index(count), sys.maxsize)


def needs_the_loop(who: str, future: object) -> RuntimeError:
    """The error for awaiting an asyncio future on a thread that does not run its loop."""
    return RuntimeError(
        f"{who} awaited {future!r}, which is bound to an event loop that this thread is not "
        "running: on a worker, start this code with wakeloop.spawn_local() instead"
    )


def no_executor(caller: str, loop: object) -> RuntimeError:
    cause = "none is running on this thread: use it inside wakeloop.run(...)"
    if threading.current_thread() is not threading.main_thread():
        cause += (
            ". To reach one that is running from another thread, as from a spawn_blocking() call, "
            "use a channel or loop.call_soon_threadsafe()"
        )
    if loop is not None:
        cause = (
            f"this thread's loop is {type(loop).__module__}.{type(loop).__qualname__}: start "
            "the program with wakeloop.run(...), or make its loop with wakeloop.new_event_loop"
        )
    return RuntimeError(f"{caller} needs a wakeloop executor, and {cause}")


def closed_executor(caller: str) -> RuntimeError:
    return RuntimeError(f"{caller}() was called on an executor that is closed: make a new one")


def discard(awaitable: object) -> None:
    """Give up an awaitable that is being refused, so that no "never awaited" warning follows."""
    if inspect.iscoroutine(awaitable):
        if inspect.getcoroutinestate(awaitable) == inspect.CORO_CREATED:
            awaitable.close()
    elif isinstance(awaitable, Coroutine) and type(awaitable).__module__ != "builtins":
        # A library's wrapper, as aiohttp's requests are. Closing an `anext` ends its generator.
        awaitable.close()
    elif excuse := getattr(type(awaitable), "_excuse_from_warning", None):
        excuse(awaitable)


async def wait_for(awaitable: Awaitable[T]) -> T:
    return await awaitable

"""What can be awaited, where a coroutine has stopped, and the errors for everything else."""

import asyncio
import inspect
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")


def require_awaitable(candidate: object, caller: str) -> None:
    """Raise a TypeError that guesses at the mistake, unless `candidate` can be awaited."""
    if inspect.isawaitable(candidate):
        return
    name = getattr(candidate, "__name__", "it")
    if inspect.iscoroutinefunction(candidate):
        hint = f"call it first: {caller}({name}())"
    elif inspect.isasyncgen(candidate) or inspect.isasyncgenfunction(candidate):
        hint = "an async generator is read with `async for`, inside a coroutine"
    elif isinstance(candidate, type) and hasattr(candidate, "__await__"):
        hint = f"make an instance first: {caller}({name}())"
    elif callable(candidate):
        hint = "call an async function first, or give a blocking one to spawn_blocking()"
    else:
        hint = "pass what an `async def` function returns"
    raise TypeError(f"{caller}() needs a coroutine or a Future, not {candidate!r}: {hint}")


def needs_the_loop(who: str, future: object) -> RuntimeError:
    """The error for awaiting an asyncio future on a thread that does not run its loop."""
    return RuntimeError(
        f"{who} awaited {future!r}, which is bound to an event loop that this thread is not "
        "running: on a worker, start this code with wakeloop.spawn_local() instead"
    )


def closed_executor(caller: str) -> RuntimeError:
    return RuntimeError(f"{caller}() was called on an executor that is closed: make a new one")


def discard(awaitable: object) -> None:
    """Close a coroutine that is being refused, so that no "never awaited" warning follows."""
    if (
        inspect.iscoroutine(awaitable)
        and inspect.getcoroutinestate(awaitable) == inspect.CORO_CREATED
    ):
        awaitable.close()


async def wait_for(awaitable: Awaitable[T]) -> T:
    return await awaitable


def awaited_by(task: asyncio.Task[Any]) -> object:
    """What the task waits on: an asyncio future or task, a `Future`, or None."""
    waiter = getattr(task, "_fut_waiter", None)
    future = getattr(waiter, "future", waiter)
    return getattr(future, "promise", future)

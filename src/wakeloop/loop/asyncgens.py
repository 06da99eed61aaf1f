"""Telling the tasks that finish async generators, which closing an executor must not cancel."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any

from wakeloop.runtime.meter import outside_collection

_in_cleanup = contextvars.ContextVar[bool]("wakeloop.in_cleanup")


class Closing(Coroutine[Any, Any, None]):
    """`generator.aclose()`, with each step under a lock.

    One generator's cleanup may close another. Without the GIL, two threads that did so at once
    would crash the interpreter.
    """

    def __init__(self, generator: AsyncGenerator[Any, Any], lock: threading.RLock) -> None:
        self.steps, self.lock = generator.aclose(), lock

    def send(self, value: object, /) -> Any:
        with self.lock:
            return self.steps.send(value)

    def throw(self, *error: Any) -> Any:
        with self.lock:
            return self.steps.throw(*error)

    def close(self) -> None:
        with self.lock:
            self.steps.close()

    def __await__(self) -> Generator[Any, Any, None]:
        return self.steps.__await__()


def start_cleanup(start: Callable[[], object]) -> None:
    """Call `start`, and mark the tasks that come of it, and their children."""
    context = contextvars.copy_context()
    context.run(_in_cleanup.set, True)
    outside_collection(lambda: context.run(start))


def closes_a_generator(task: asyncio.Task[Any]) -> bool:
    # The class of what `aclose()` returns has no public name.
    kind: type = type(task.get_coro())
    return kind is Closing or kind.__name__ == "async_generator_athrow"


def comes_of_a_cleanup(task: asyncio.Task[Any]) -> bool:
    get_context = getattr(task, "get_context", dict)  # Stock tasks have none before 3.12.
    return _in_cleanup in get_context()

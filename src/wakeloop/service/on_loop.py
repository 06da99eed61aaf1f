"""Running what needs the asyncio loop, from any task."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.tasks.combinator import uncancellable
from wakeloop.tasks.spawn import spawn_local
from wakeloop.tasks.timeout import timeout

T = TypeVar("T")


async def on_the_loop(work: Awaitable[T]) -> T:
    """From a worker, `timeout` is the owner that cancels the loop's task and waits for it."""
    return await (work if running_loop() is not None else timeout(None, spawn_local(work)))


async def call_on_the_loop(function: Callable[[], None]) -> None:
    """No cancellation stops the call. On the loop it needs no wait, so a close can make it too."""

    async def call() -> None:
        function()

    await (call() if running_loop() is not None else uncancellable(on_the_loop(call())))

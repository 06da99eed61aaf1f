"""Waiting for all of several things."""

import contextlib
from collections.abc import Awaitable
from typing import Any

from wakeloop.core.coroutine import into_future
from wakeloop.core.future import Future
from wakeloop.core.spawn import spawn
from wakeloop.core.task import Task


def join(*awaitables: Awaitable[Any]) -> Future[tuple[Any, ...]]:
    """A future for a tuple of every result. A failure cancels the rest, and waits for them."""

    async def run() -> tuple[Any, ...]:
        tasks = [each if isinstance(each, Task) else spawn(each) for each in awaitables]
        try:
            return tuple([await task for task in tasks])
        except Exception:
            for task in tasks:
                task.cancel()
            for task in tasks:
                with contextlib.suppress(BaseException):
                    await task
            raise

    return into_future(run())

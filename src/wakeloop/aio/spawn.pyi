import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from wakeloop.aio.task import Task

_T = TypeVar("_T")

def spawn(awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...
def spawn_local(awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...
def current_task() -> asyncio.Task[Any] | None: ...

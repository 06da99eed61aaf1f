import asyncio
from collections.abc import Awaitable
from contextvars import Context
from typing import TypeVar, final

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)

# It is not a subclass at run time, but passes for one in isinstance().
@final
class Task(asyncio.Task[_T_co]):
    def get_context(self) -> Context: ...

def spawn(awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...
def spawn_local(awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...

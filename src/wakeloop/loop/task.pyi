import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any, Self, TypeVar, final

_T_co = TypeVar("_T_co", covariant=True)

# It is not a subclass at run time, but passes for one in isinstance().
@final
class Task(asyncio.Task[_T_co]):
    _is_hidden: bool
    @property
    def _owner(self) -> Any: ...
    @property
    def _waiting_since(self) -> float: ...
    def _waiters(self) -> list[tuple[Any, Any]]: ...
    def get_context(self) -> Context: ...
    def call_when_done(self, function: Callable[[Self], object], /) -> None: ...

@final
class Wakeup:
    @property
    def task(self) -> Task[Any]: ...

def current_task() -> asyncio.Task[Any] | None: ...

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Self, TypeVar, final

_T_co = TypeVar("_T_co", covariant=True)

# It is not a subclass at run time, but passes for one in isinstance().
@final
class Task(asyncio.Task[_T_co]):
    _owner: object
    def get_context(self) -> Context: ...
    def call_when_done(self, function: Callable[[Self], object], /) -> None: ...

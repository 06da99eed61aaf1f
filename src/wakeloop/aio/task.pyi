import asyncio
from contextvars import Context
from typing import TypeVar, final

from wakeloop.core.waker import Waker

_T_co = TypeVar("_T_co", covariant=True)

# It is not a subclass at run time, but passes for one in isinstance().
@final
class Task(asyncio.Task[_T_co]):
    def get_context(self) -> Context: ...
    def wake_when_done(self, waker: Waker) -> None: ...

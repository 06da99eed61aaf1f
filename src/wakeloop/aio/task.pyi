import asyncio
from contextvars import Context
from typing import TypeVar, final

from typing_extensions import disjoint_base

_T_co = TypeVar("_T_co", covariant=True)

# It is not a subclass at run time, but passes for one in isinstance().
@final
class Task(asyncio.Task[_T_co]):
    def get_context(self) -> Context: ...

@disjoint_base
class Observer: ...

@final
class Wakeup:
    def __call__(self, future: object) -> None: ...

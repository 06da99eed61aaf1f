import asyncio
from contextvars import Context
from typing import final

from typing_extensions import disjoint_base

__pyx_capi__: dict[str, object]

# They are not subclasses at run time, but pass for them in isinstance().
@disjoint_base
class Handle(asyncio.Handle):
    def get_context(self) -> Context: ...

@final
class TimerHandle(Handle):
    def when(self) -> float: ...
    def __lt__(self, other: TimerHandle, /) -> bool: ...
    def __le__(self, other: TimerHandle, /) -> bool: ...
    def __gt__(self, other: TimerHandle, /) -> bool: ...
    def __ge__(self, other: TimerHandle, /) -> bool: ...

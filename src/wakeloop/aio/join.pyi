import asyncio
from typing import Self, TypeVar, final

from wakeloop.core.future import BuiltinFuture

_T_co = TypeVar("_T_co", covariant=True)

@final
class Join(BuiltinFuture[_T_co]):
    def __new__(cls, promise: asyncio.Future[_T_co]) -> Self: ...
    @property
    def promise(self) -> asyncio.Future[_T_co]: ...
    def cancel(self, msg: object = None) -> bool: ...

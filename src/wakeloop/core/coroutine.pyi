import enum
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar, final, overload

from wakeloop.core.future import BuiltinFuture, Future

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)

class CoroutineState(enum.Enum):
    START = 1
    WAITING = 2
    DONE = 3

@final
class CoroutineFuture(BuiltinFuture[_T_co]):
    @property
    def state(self) -> CoroutineState: ...
    @property
    def waiting_on(self) -> Awaitable[Any] | None: ...

@overload
def into_future(awaitable: Coroutine[Any, Any, _T]) -> CoroutineFuture[_T]: ...
@overload
def into_future(awaitable: Awaitable[_T]) -> Future[_T]: ...
def check_awaitables(awaitables: Iterable[Awaitable[_T]], caller: str) -> list[Awaitable[_T]]: ...
def closed_if_put_back(coroutine: Awaitable[_T]) -> Future[_T]: ...

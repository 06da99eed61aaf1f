from collections.abc import Generator
from types import GenericAlias
from typing import Any, Generic, TypeVar

from typing_extensions import disjoint_base

from wakeloop.core.poll import Poll
from wakeloop.core.waker import Context

_T_co = TypeVar("_T_co", covariant=True)

@disjoint_base
class Future(Generic[_T_co]):
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...
    def poll(self, cx: Context) -> Poll[_T_co]: ...
    def close(self) -> None: ...
    def begin_cancel(self, message: object) -> bool: ...
    def __await__(self) -> Generator[Any, None, _T_co]: ...

@disjoint_base
class BuiltinFuture(Future[_T_co]): ...

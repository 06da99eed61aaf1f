from types import GenericAlias
from typing import Any, Generic, Never, Self, final

from typing_extensions import TypeVar, disjoint_base

from wakeloop.core.future import Future

_T = TypeVar("_T", default=Any)

@final
class OneshotSender(Generic[_T]):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...
    def send(self, value: _T, /) -> None: ...
    def close(self) -> None: ...
    @property
    def closed(self) -> bool: ...

@final
class OneshotReceiver(Future[_T]):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...

@disjoint_base
class oneshot(tuple[OneshotSender[_T], OneshotReceiver[_T]]):
    def __new__(cls) -> Self: ...

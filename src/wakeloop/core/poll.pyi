import enum
from types import GenericAlias
from typing import Any, Final, Generic, Self, TypeAlias, TypeVar, final

_T_co = TypeVar("_T_co", covariant=True)

class Pending(enum.Enum):
    PENDING = 1

PENDING: Final = Pending.PENDING

@final
class Ready(Generic[_T_co]):
    __match_args__ = ("value",)
    def __new__(cls, value: _T_co) -> Self: ...
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...
    @property
    def value(self) -> _T_co: ...

Poll: TypeAlias = Ready[_T_co] | Pending

from collections.abc import Awaitable
from typing import Literal, TypeAlias, TypeVar, overload

from wakeloop.core.future import Future

_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_D = TypeVar("_D")
_Two: TypeAlias = tuple[Literal[0], _A] | tuple[Literal[1], _B]
_Three: TypeAlias = _Two[_A, _B] | tuple[Literal[2], _C]

@overload
def select(
    a: Awaitable[_A], b: Awaitable[_B], /, *, fair: bool = False
) -> Future[_Two[_A, _B]]: ...
@overload
def select(
    a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], /, *, fair: bool = False
) -> Future[_Three[_A, _B, _C]]: ...
@overload
def select(
    a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], d: Awaitable[_D], /, *, fair: bool = False
) -> Future[_Three[_A, _B, _C] | tuple[Literal[3], _D]]: ...
@overload
def select(*awaitables: Awaitable[_A], fair: bool = False) -> Future[tuple[int, _A]]: ...

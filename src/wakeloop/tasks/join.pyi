from collections.abc import Awaitable
from typing import TypeVar, overload

from wakeloop.core.future import Future

_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_D = TypeVar("_D")
_E = TypeVar("_E")
_F = TypeVar("_F")

@overload
def join(a: Awaitable[_A], b: Awaitable[_B], /) -> Future[tuple[_A, _B]]: ...
@overload
def join(a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], /) -> Future[tuple[_A, _B, _C]]: ...
@overload
def join(
    a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], d: Awaitable[_D], /
) -> Future[tuple[_A, _B, _C, _D]]: ...
@overload
def join(
    a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], d: Awaitable[_D], e: Awaitable[_E], /
) -> Future[tuple[_A, _B, _C, _D, _E]]: ...
@overload
def join(
    a: Awaitable[_A],
    b: Awaitable[_B],
    c: Awaitable[_C],
    d: Awaitable[_D],
    e: Awaitable[_E],
    f: Awaitable[_F],
    /,
) -> Future[tuple[_A, _B, _C, _D, _E, _F]]: ...
@overload
def join(*awaitables: Awaitable[_A]) -> Future[tuple[_A, ...]]: ...

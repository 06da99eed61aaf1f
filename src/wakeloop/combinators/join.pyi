from collections.abc import Awaitable
from typing import TypeVar, overload

from wakeloop.core.future import Future

_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")

@overload
def join(a: Awaitable[_A], b: Awaitable[_B], /) -> Future[tuple[_A, _B]]: ...
@overload
def join(a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], /) -> Future[tuple[_A, _B, _C]]: ...
@overload
def join(*awaitables: Awaitable[_A]) -> Future[tuple[_A, ...]]: ...

from collections.abc import Awaitable
from typing import TypeVar

from wakeloop.core.future import Future

_T = TypeVar("_T")

def uncancellable(awaitable: Awaitable[_T]) -> Future[_T]: ...

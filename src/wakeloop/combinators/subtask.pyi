from collections.abc import Awaitable
from typing import TypeVar

from wakeloop.core.future import Future

_T = TypeVar("_T")

class Borrowed(Future[_T]): ...

def as_child(awaitable: Awaitable[_T], in_parallel: bool, owns_tasks: bool) -> Future[_T]: ...

from collections.abc import Awaitable
from typing import TypeVar

from wakeloop.core.future import Future

_T = TypeVar("_T")

def as_child(
    awaitable: Awaitable[_T], spawns: bool, owns_tasks: bool, owner: object
) -> Future[_T]: ...

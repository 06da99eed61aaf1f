from collections.abc import Awaitable, Coroutine
from typing import Any, Self, TypeVar

from typing_extensions import disjoint_base

from wakeloop.loop.task import Task

_T = TypeVar("_T")

@disjoint_base
class Group:
    def spawn(self, awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...
    def spawn_local(self, awaitable: Awaitable[_T], name: str | None = None) -> Task[_T]: ...
    def cancel(self) -> None: ...
    def __aenter__(self) -> Coroutine[Any, Any, Self]: ...
    def __aexit__(
        self, kind: object, error: BaseException | None, traceback: object, /
    ) -> Coroutine[Any, Any, bool]: ...

class TaskGroup(Group): ...

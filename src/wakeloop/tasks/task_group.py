"""`TaskGroup`: tasks that end before the block that started them does."""

import asyncio
import threading
from asyncio import CancelledError
from collections.abc import Awaitable
from typing import Any, Self, TypeVar

from wakeloop.core.errors import discard
from wakeloop.loop.foreign import report
from wakeloop.loop.task import Task
from wakeloop.runtime.cancel import CancelScope
from wakeloop.sync.locks import Event
from wakeloop.tasks.spawn import adopt, current_task, spawn_child

T = TypeVar("T")


class TaskGroup:
    """Leaving its `async with` block waits for every child.

    The first failure cancels the other children and the block, and all the failures come out in an
    `ExceptionGroup`. It keeps no finished task.
    """

    _parent: asyncio.Task[Any]

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._children: dict[Task[Any], None] = {}  # In order, so that runs are repeatable.
        self._errors: list[BaseException] = []
        self._emptied = Event()
        self._scope: CancelScope | None = None
        self._was_entered = self._is_open = self._is_cancelled = self._passes_on = False

    def spawn(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """As `wakeloop.spawn`. In a group that has been cancelled, the task is too."""
        return self._add(awaitable, name, is_local=False)

    def spawn_local(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """As `wakeloop.spawn_local`."""
        return self._add(awaitable, name, is_local=True)

    def cancel(self) -> None:
        """Cancel the children and the block, which then ends quietly. Any thread may call this."""
        with self._lock:
            if self._is_cancelled:
                return
            self._is_cancelled = True
            # The block goes first, or a `join` there could take a child's end for a new failure.
            if self._scope is not None:
                self._scope.cancel()
            self._cancel_children(None)

    async def __aenter__(self) -> Self:
        parent = current_task()
        with self._lock:
            if parent is None or self._was_entered:
                raise RuntimeError("a TaskGroup can be entered once, and only inside a task")
            self._parent, self._scope = parent, CancelScope(parent)
            self._was_entered = self._is_open = True
            if self._is_cancelled:
                self._scope.cancel()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> bool:
        scope = self._scope
        if scope is None:
            raise RuntimeError("this TaskGroup is not in its `async with` block")
        is_own_request = scope.exit(error)
        cancellation = error if isinstance(error, CancelledError) and not is_own_request else None
        if error is not None and not isinstance(error, (CancelledError, GeneratorExit)):
            self._errors.append(error)
        if cancellation is not None:
            self._cancel_children(cancellation)
        elif error is not None:
            self.cancel()
        if isinstance(error, GeneratorExit) and self._parent is not current_task():
            return False  # The collector is closing the coroutine, which cannot wait.
        try:
            while not self._close_if_empty():
                try:
                    await self._emptied.wait()
                except CancelledError as request:
                    cancellation = request
                    self._cancel_children(request)
            if self._errors:
                error = self._one_error()
                if cancellation is not None:
                    scope.defer(cancellation, error)
                raise error
            if cancellation is not None:
                raise cancellation
            return isinstance(error, CancelledError)
        finally:
            # A traceback holds this frame, and must not hold the errors or the task in a cycle.
            error = cancellation = scope = self._scope = None
            self._errors = []
            del self._parent

    def __repr__(self) -> str:
        return f"<TaskGroup of {len(self._children)}{', cancelled' * self._is_cancelled}>"

    def _add(self, awaitable: Awaitable[T], name: str | None, is_local: bool) -> Task[T]:
        with self._lock:
            if not self._is_open:
                discard(awaitable)
                raise RuntimeError("a TaskGroup takes tasks only until its `async with` has ended")
            if type(awaitable) is Task:  # Such as that of `spawn_blocking`.
                child = awaitable
                if child in self._children:
                    return child
                adopt(child, self._parent)
            else:
                child = spawn_child(awaitable, name, self._parent, is_local)
            self._children[child] = None
            # With its siblings' cause, or it would interrupt the cleanup of one that it awaits.
            if self._is_cancelled and self._scope is not None and not child.done():
                self._scope.cancel_children(child.cancel, self._passes_on)
        child.call_when_done(self._remove)
        return child

    def _remove(self, child: Task[Any]) -> None:
        with self._lock:
            del self._children[child]
            if not child.cancelled() and (error := child.exception()) is not None:
                self._errors.append(error)
                self.cancel()
            if not self._children:
                self._emptied.set()

    def _cancel_children(self, passed_on: CancelledError | None) -> None:
        def cancel() -> None:
            for child in list(self._children):
                child.cancel(*message)

        message = () if passed_on is None else passed_on.args[:1]
        with self._lock:
            self._is_cancelled, self._passes_on = True, passed_on is not None
            if self._scope is not None:
                self._scope.cancel_children(cancel, self._passes_on)

    def _close_if_empty(self) -> bool:
        with self._lock:
            self._emptied.clear()
            if not self._children:  # No call may follow this test, or a signal handler could spawn.
                self._is_open = False
            return not self._is_open

    def _one_error(self) -> BaseException:
        """An exit comes out bare, or the interpreter would not know it. The rest are reported."""
        for request in self._errors:
            if isinstance(request, (KeyboardInterrupt, SystemExit)):
                for error in self._errors:
                    if not isinstance(error, (KeyboardInterrupt, SystemExit)):
                        report("a TaskGroup had this error when it was told to exit", error)
                return request
        group = BaseExceptionGroup("unhandled errors in a TaskGroup", self._errors)
        group.__suppress_context__ = True
        return group

"""`TaskGroup`: tasks that end before the block that started them does."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from wakeloop.aio.spawn import current_task, spawn, spawn_local
from wakeloop.aio.task import Task
from wakeloop.core.basics import yield_now
from wakeloop.sync.locks import Event

T = TypeVar("T")

# The tasks for which `cancel_again` is scheduled, each with its `earlier_requests`.
to_cancel_again: WeakKeyDictionary[asyncio.Task[Any], int] = WeakKeyDictionary()


class TaskGroup:
    """Leaving its `async with` block waits for every child.

    The first failure cancels the other children and the block, and all the failures come out in an
    `ExceptionGroup`. It keeps no finished task.
    """

    _parent: asyncio.Task[Any]

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # In order, so that runs are repeatable. With each is whether it predates a close.
        self._children: dict[Task[Any], bool] = {}
        self._errors: list[BaseException] = []
        self._emptied: Event | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # The parent's, unless on a worker.
        self._was_entered = self._is_open = self._in_block = False
        self._is_cancelled = self._has_cancelled_block = False

    def spawn(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """As `wakeloop.spawn`. In a group that has been cancelled, the task is too."""
        return self._add(spawn, awaitable, name)

    def spawn_local(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """As `wakeloop.spawn_local`."""
        return self._add(spawn_local, awaitable, name)

    def cancel(self) -> None:
        """Cancel the children and the block, which then ends quietly. Any thread may call this."""
        with self._lock:
            if self._is_cancelled:
                return
            self._is_cancelled = True
            for child, predates_close in list(self._children.items()):
                # A second request would cut short the cleanup that the close has begun.
                if not (predates_close and child.cancelled_by_close):
                    child.cancel()
            if not self._in_block:
                return
            if self._loop is None or self._loop is running_loop():
                self._cancel_block()
            elif not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._cancel_block)

    async def __aenter__(self) -> Self:
        parent = current_task()
        with self._lock:
            if parent is None or self._was_entered:
                raise RuntimeError("a TaskGroup can be entered once, and only inside a task")
            self._parent, self._loop = parent, running_loop()
            self._requests = settled_requests(parent)
            self._was_entered = self._is_open = self._in_block = True
            if self._is_cancelled:
                self._cancel_block()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> bool:
        with self._lock:
            self._in_block = False
        if error is not None:
            self.cancel()
        if isinstance(error, GeneratorExit) and self._parent is not current_task():
            return False  # The collector is closing the coroutine, which cannot wait.
        cancellation = error if isinstance(error, asyncio.CancelledError) else None
        if error is not None and cancellation is None and not isinstance(error, GeneratorExit):
            self._errors.append(error)
        try:
            cancellation = await self._take_back_request(cancellation)
            cancellation = await self._wait_for_children() or cancellation
            self._raise_errors(cancellation)
            if cancellation is not None:
                raise cancellation
            return isinstance(error, asyncio.CancelledError)
        finally:
            # A traceback holds this frame, and the group.
            error = cancellation = None
            self._errors = []
            del self._parent

    def __repr__(self) -> str:
        return f"<TaskGroup of {len(self._children)}{', cancelled' * self._is_cancelled}>"

    def _add(
        self, start: Callable[..., Task[T]], awaitable: Awaitable[T], name: str | None
    ) -> Task[T]:
        with self._lock:
            if not self._is_open:
                if asyncio.iscoroutine(awaitable):
                    awaitable.close()
                raise RuntimeError("a TaskGroup takes tasks only until its `async with` has ended")
            if type(awaitable) is CoroutineType:
                child = start(awaitable, name)
            elif type(awaitable) is Task:  # Such as that of `spawn_blocking`.
                child = awaitable
                if child in self._children:
                    return child
            else:
                child = start(awaitable, name)
                if asyncio.isfuture(awaitable):  # The child may be cancelled before it awaits this.
                    child.add_done_callback(lambda _: awaitable.done() or awaitable.cancel())
            self._children[child] = not child.cancelled_by_close
            if self._is_cancelled:
                child.cancel()
        child.call_when_done(self._remove)
        return child

    def _remove(self, child: Task[Any]) -> None:
        with self._lock:
            del self._children[child]
            if not child.cancelled() and (error := child.exception()) is not None:
                self._errors.append(error)
                self.cancel()
            if not self._children and self._emptied is not None:
                self._emptied.set()

    def _cancel_block(self) -> None:
        with self._lock:
            if self._in_block:
                self._has_cancelled_block = True
                self._parent.cancel()

    async def _take_back_request(
        self, cancellation: asyncio.CancelledError | None
    ) -> asyncio.CancelledError | None:
        """Returns the cancellation if it came from outside the group."""
        if not self._has_cancelled_block:
            return cancellation
        if cancellation is None:
            try:
                await yield_now()  # The block may have ended before the request reached it.
            except asyncio.CancelledError as late:
                cancellation = late
        return cancellation if self._parent.uncancel() > self._requests else None

    async def _wait_for_children(self) -> asyncio.CancelledError | None:
        cancellation = None
        while True:
            with self._lock:
                if not self._children:
                    self._is_open = False
                    return cancellation
                self._emptied = emptied = Event()
            try:
                await emptied.wait()
            except asyncio.CancelledError as error:
                cancellation = error
                self.cancel()

    def _raise_errors(self, cancellation: asyncio.CancelledError | None) -> None:
        if not self._errors:
            return
        if cancellation is not None:  # Whoever catches the errors must not lose this.
            request = (self._parent, self._requests, cancellation.args[:1])
            if self._loop is None:
                cancel_again(*request)
            else:  # Before 3.13, a timeout around the group could not take back one made now.
                to_cancel_again[self._parent] = self._requests
                self._loop.call_soon(cancel_again, *request)
        for error in self._errors:
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                raise error
        raise BaseExceptionGroup("unhandled errors in a TaskGroup", self._errors) from None


def settled_requests(task: asyncio.Task[Any]) -> int:
    """Its requests to cancel, less those yet to be raised, which a scope must not swallow."""
    raised = task.cancels_raised() if type(task) is Task else task.cancelling()
    return raised and min(raised, to_cancel_again.get(task, raised))


def cancel_again(task: asyncio.Task[Any], earlier_requests: int, message: tuple[Any, ...]) -> None:
    to_cancel_again.pop(task, None)
    if task.cancelling() > earlier_requests:
        task.uncancel()
        task.cancel(*message)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None

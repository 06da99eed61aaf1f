"""A changing set of things to wait for, whose results come as they finish."""

import weakref
from collections import deque
from collections.abc import Awaitable, Iterable
from typing import Any, Generic, Self, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.children import Child, Children
from wakeloop.combinators.combinator import (
    as_child,
    cancel_children,
    check_awaitables,
    report_failure,
    unused,
    was_interrupted,
)
from wakeloop.combinators.supervisor import close_future
from wakeloop.core.errors import discard
from wakeloop.core.basics import poll_fn
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context

T = TypeVar("T")


class Unordered(Generic[T]):
    """Gives each result to `async for` as it finishes, and ends when none is left.

    One wake polls one child, however many there are. A child's error is raised in place of its
    result, and the others go on.

    Cancelling the task that waits on it cancels the unfinished children, and waits for them.
    Results that were ready stay. An `anext()` that loses a `select` or a `timeout` cancels nothing.
    A task that was pushed is never cancelled.
    """

    def __init__(self, awaitables: Iterable[Awaitable[T]] = ()) -> None:
        self._unstarted: deque[Awaitable[T]] = deque()
        self._children = Children()
        self._kept: deque[Child] = deque()  # Finished while the rest were being cancelled.
        self._changed = AtomicWaker()
        self._reader: weakref.ref[Next[T]] | None = None
        if not isinstance(awaitables, Iterable):
            discard(awaitables)
            raise TypeError(
                f"Unordered() needs an iterable of awaitables, not {awaitables!r}: put it in a list"
            )
        self._unstarted.extend(check_awaitables(awaitables, "Unordered"))

    def push(self, awaitable: Awaitable[T]) -> None:
        """Add one, from any thread. It starts when a result is next waited for."""
        self._unstarted.extend(check_awaitables([awaitable], "push"))
        self._changed.wake()

    def __len__(self) -> int:
        """How many results are still to come."""
        return len(self._unstarted) + len(self._children) + len(self._kept)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Future[T]:
        return Next(self)

    def close(self) -> None:
        """Empty it: close its futures and cancel its child tasks. Dropping it does the same."""
        self._kept.clear()
        self._close_unstarted()
        for future in self._children.clear():
            close_future(future)
        self._changed.wake()

    async def aclose(self) -> None:
        """As `close`, and then wait until the child tasks have finished."""
        self._cancel(None)
        try:
            await poll_fn(lambda cx: Ready(None) if self._has_wound_down(cx) else PENDING)
        finally:
            self.close()

    def __del__(self) -> None:
        if hasattr(self, "_reader") and self:
            self.close()

    def __repr__(self) -> str:
        return f"<Unordered of {len(self)}>"

    def _start_pushed(self) -> None:
        while self._unstarted:
            self._children.add(as_child(self._unstarted.popleft(), racing=False, owns_tasks=False))

    def _close_unstarted(self) -> None:
        awaitables = [self._unstarted.popleft() for _ in range(len(self._unstarted))]
        for future in unused(awaitables, owns_tasks=False):
            close_future(future)

    def _cancel(self, message: object) -> None:
        self._close_unstarted()
        cancel_children(self._children, message)

    def _has_wound_down(self, cx: Context) -> bool:
        while child := self._children.poll(cx):
            if child.error is None or not was_interrupted(child):
                self._kept.append(child)
            else:
                report_failure(child, "Unordered")
        return not self._children


class Next(Branch[T]):
    """The next result of an `Unordered`."""

    _owns_its_work = False

    def __init__(self, source: Unordered[T]) -> None:
        self._source = source
        self._is_reading = False

    def _poll(self, cx: Context) -> Poll[T]:
        source = self._source
        self._become_reader()
        if self._is_cancelled:
            if source._has_wound_down(cx):
                raise self._cancellation()
            return PENDING
        source._changed.register(cx.waker)
        source._start_pushed()
        if child := source._kept.popleft() if source._kept else source._children.poll(cx):
            return Ready(child.result())
        if not source:
            raise StopAsyncIteration
        return PENDING

    def _become_reader(self) -> None:
        if self._is_reading:
            return
        if self._source._reader is not None and self._source._reader() is not None:
            raise RuntimeError(
                f"{self._source!r} is already being waited on: read it from one task at a time, "
                "and share its results through a channel"
            )
        self._source._reader, self._is_reading = weakref.ref(self), True

    def _wind_down(self, message: object) -> None:
        super()._wind_down(message)
        self._source._cancel(message)

    def _release(self) -> list[Future[Any]]:
        if self._is_reading:
            self._source._reader = None
            self._source._changed.take()
            self._source._children.forget_waker()
        del self._source  # Whoever keeps this future must not keep the children running.
        return []

    def __repr__(self) -> str:
        return "anext(Unordered)"

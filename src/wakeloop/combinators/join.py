"""Waiting for all of several things."""

from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar, overload

from wakeloop.combinators.combinator import (
    Combinator,
    cancel_children,
    report_failure,
    was_interrupted,
)
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


class JoinAll(Combinator[tuple[Any, ...]]):
    _name = "join"
    _racing = False
    _owns_tasks = True

    def __init__(self, awaitables: Iterable[Awaitable[Any]]) -> None:
        super().__init__(awaitables)
        self._values: list[Any] = [None] * self._size
        self._failure: BaseException | None = None

    def _poll_children(self, cx: Context) -> Poll[tuple[Any, ...]]:
        while child := self._children.poll(cx):
            if child.error is None:
                self._values[child.index] = child.value
            elif self._failure is None and not self._is_cancelled:
                self._failure = child.error
                cancel_children(self._children)
            elif self._failure is None or was_interrupted(child):
                report_failure(child, "join")
        if self._children:
            return PENDING
        if self._failure is not None:
            raise self._failure
        if self._is_cancelled:
            raise self._cancellation()
        return Ready(tuple(self._values))

    def _release(self) -> list[Future[Any]]:
        self._values, self._failure = [], None
        return super()._release()


@overload
def join(a: Awaitable[A], b: Awaitable[B], /) -> Future[tuple[A, B]]: ...
@overload
def join(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> Future[tuple[A, B, C]]: ...
@overload
def join(*awaitables: Awaitable[A]) -> Future[tuple[A, ...]]: ...
def join(*awaitables: Awaitable[Any]) -> Future[tuple[Any, ...]]:
    """A future for the results of them all, as a tuple in the order given.

    The first failure cancels the rest, tasks that were passed in included, waits for them, and is
    raised. Cancelling it does the same. Either way the results that it holds are dropped.
    """
    return JoinAll(awaitables)

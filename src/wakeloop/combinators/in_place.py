"""A coroutine that its combinator drives, on a thread with no asyncio loop.

There it needs no task, since there is no `asyncio.timeout` to act on one. On a worker it must not
have one: two children of a `select` could run at the same moment, and each take a message.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.children import Child, Children
from wakeloop.combinators.supervisor import awaited_future, pass_cancellation, spawn_here
from wakeloop.core.awaitables import discard, wait_for
from wakeloop.core.coroutine import into_future
from wakeloop.core.future import Future
from wakeloop.core.host import executor_is_running
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context

T = TypeVar("T")


class InPlace(Branch[T]):
    """As in a task, the coroutine has its own context variables, and its `finally` may await."""

    def __init__(self, awaitable: Awaitable[T]) -> None:
        self._coroutine: Coroutine[Any, Any, T] | None = (
            awaitable if asyncio.iscoroutine(awaitable) else wait_for(awaitable)
        )
        self._variables = contextvars.copy_context()
        self._leaves = Children()  # At most one: the future that the coroutine is stopped at.
        self._awaiter: object = None
        self._started = False
        self._passed_on = False  # The leaf has been told of the cancellation.

    def _poll(self, cx: Context) -> Poll[T]:
        return self._variables.run(self._drive, cx)

    def _drive(self, cx: Context) -> Poll[T]:
        self._started = True
        error: BaseException | None = None
        while (coroutine := self._coroutine) is not None:
            if self._cancellation is not None and not self._pass_cancellation_on():
                error, self._cancellation = self._cancellation, None
            elif self._leaves:
                if (leaf := self._leaves.poll(cx)) is None:
                    return PENDING
                self._take_outcome(leaf)
            self._coroutine = None  # Unless it yields, it is over.
            try:
                yielded = coroutine.send(None) if error is None else coroutine.throw(error)
            except StopIteration as stop:
                return Ready(stop.value)
            self._coroutine, error = coroutine, None
            if yielded is None:  # asyncio.sleep(0)
                cx.waker.wake_by_ref()
                break
            error = self._stop_at(yielded)
        return PENDING

    def _stop_at(self, yielded: Any) -> RuntimeError | None:
        if (future := awaited_future(yielded)) is not None:
            self._awaiter = yielded
            self._leaves.add(future)
            return None
        if asyncio.isfuture(yielded):
            yielded._asyncio_future_blocking = False
        return RuntimeError(
            f"a coroutine awaited {yielded!r} on a thread that runs no event loop: "
            "on a worker, start this code with wakeloop.spawn_local() instead"
        )

    def _wind_down(self, message: object) -> None:
        super()._wind_down(message)
        self._passed_on = False

    def _pass_cancellation_on(self) -> bool:
        """Whether the leaf is winding down. If not, throwing into the coroutine will close it."""
        assert self._cancellation is not None
        for leaf in self._leaves:
            if self._passed_on:
                break
            self._passed_on = pass_cancellation(leaf.future, *self._cancellation.args or [None])
            if self._passed_on:
                self._leaves.hurry(leaf)
            else:
                self._leaves.remove(leaf)
        return self._passed_on

    def _take_outcome(self, leaf: Child) -> None:
        # If a leaf that was cancelled gives a value instead, the next `await` is cancelled.
        if self._passed_on and isinstance(leaf.error, asyncio.CancelledError):
            self._cancellation = None
        self._passed_on = False
        leaf.answer(self._awaiter)
        self._awaiter = None

    def _release(self) -> list[Future[Any]]:
        coroutine, self._coroutine = self._coroutine, None
        if coroutine is None:
            return []
        if not self._started:
            discard(coroutine)
        elif executor_is_running():  # Nobody will poll this again, so a task sees it out.
            heir = InPlace(coroutine)
            heir._variables, heir._leaves = self._variables, self._leaves
            heir._awaiter, heir._started = self._awaiter, True
            heir._wind_down(None)
            spawn_here(heir)
        else:
            self._leaves.clear()
            return [into_future(coroutine)]  # Closing that closes the coroutine.
        return []

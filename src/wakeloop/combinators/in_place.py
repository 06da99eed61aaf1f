"""A coroutine that its combinator drives, on a thread with no asyncio loop.

There it needs no task, since there is no `asyncio.timeout` to act on one. On a worker it must not
have one: two children of a `select` could run at the same moment, and each take a message.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.children import Children
from wakeloop.combinators.supervisor import awaited_future, pass_cancellation, spawn_here
from wakeloop.core.errors import discard, needs_the_loop, wait_for
from wakeloop.core.coroutine import into_future
from wakeloop.core.future import Future
from wakeloop.runtime.runtime import executor_is_running
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context

T = TypeVar("T")


class InPlace(Branch[T]):
    """As in a task, the coroutine has its own context variables, and its `finally` may await."""

    def __init__(self, awaitable: Awaitable[T]) -> None:
        self._coroutine: Coroutine[Any, Any, T] = (
            awaitable if asyncio.iscoroutine(awaitable) else wait_for(awaitable)
        )
        self._variables = contextvars.copy_context()
        self._leaves = Children()  # At most one: the future that the coroutine is stopped at.
        self._awaiter: object = None
        self._is_suspended = False
        self._must_cancel = False
        self._passed_on = False  # The leaf has been told of the cancellation, and is winding down.

    def _poll(self, cx: Context) -> Poll[T]:
        self._is_suspended = False
        try:
            self._variables.run(self._drive, cx)
        except StopIteration as stop:
            return Ready(stop.value)
        self._is_suspended = True
        return PENDING

    def _drive(self, cx: Context) -> None:
        """Run the coroutine until it has to wait, or raises, as it does to return."""
        while True:
            if self._must_cancel and not self._pass_cancellation_on():
                self._must_cancel = False
                yielded = self._coroutine.throw(self._cancellation())
            elif self._leaves and not self._poll_leaf(cx):
                return
            else:
                yielded = self._coroutine.send(None)
            while (future := awaited_future(yielded)) is None:
                if yielded is None:  # asyncio.sleep(0)
                    cx.waker.wake_by_ref()
                    return
                yielded = self._coroutine.throw(refusal(yielded))
            self._awaiter = yielded
            self._leaves.add(future)

    def _poll_leaf(self, cx: Context) -> bool:
        if (leaf := self._leaves.poll(cx)) is None:
            return False
        # If a leaf that was cancelled gives a value instead, the next `await` is cancelled.
        if self._passed_on and isinstance(leaf.error, asyncio.CancelledError):
            self._must_cancel = False
        leaf.answer(self._awaiter)
        self._awaiter, self._passed_on = None, False
        return True

    def _wind_down(self, message: object) -> None:
        super()._wind_down(message)
        self._must_cancel, self._passed_on = True, False

    def _pass_cancellation_on(self) -> bool:
        """Whether the leaf has taken it. If not, throwing into the coroutine closes the leaf."""
        if self._leaves and not self._passed_on:
            (leaf,) = self._leaves
            self._passed_on = pass_cancellation(leaf.future, self._message)
            if self._passed_on:
                self._leaves.hurry(leaf)
            else:
                self._leaves.remove(leaf)
        return self._passed_on

    def _release(self) -> list[Future[Any]]:
        if not self._is_suspended:
            discard(self._coroutine)
            return []
        if executor_is_running():
            # Nobody will poll this again, so a task takes the coroutine over and sees it out.
            heir = InPlace(self._coroutine)
            vars(heir).update(vars(self))
            heir._wind_down(None)
            spawn_here(heir)
            return []
        self._leaves.clear()
        return [into_future(self._coroutine)]  # Closing that closes the coroutine.


def refusal(yielded: Any) -> RuntimeError:
    if asyncio.isfuture(yielded):
        yielded._asyncio_future_blocking = False
    return needs_the_loop("a coroutine", yielded)

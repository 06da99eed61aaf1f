"""Tasks as the children of a combinator: those it is given, and those it starts."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.supervisor import spawn_here
from wakeloop.aio.private import running_loop
from wakeloop.core.errors import discard, needs_the_loop, wait_for
from wakeloop.core.future import Future
from wakeloop.runtime.runtime import executor_is_running
from wakeloop.aio.join import Join
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.aio.future import Promise
from wakeloop.core.waker import AtomicWaker, Context

T = TypeVar("T")


class StockJoin(Future[T]):
    """The outcome of one of asyncio's own futures or tasks. Closing this leaves it alone."""

    def __init__(self, future: asyncio.Future[T]) -> None:
        self.future = future
        self.waker = AtomicWaker()
        self.listening = False

    def poll(self, cx: Context) -> Poll[T]:
        if self.future.done():
            return Ready(self.future.result())
        if self.future.get_loop() is not running_loop():
            raise needs_the_loop("a combinator", self.future)
        self.waker.register(cx.waker)
        if not self.listening:
            self.listening = True
            self.future.add_done_callback(self.wake)
        return PENDING

    def wake(self, _: object) -> None:
        self.waker.wake()

    def close(self) -> None:
        self.waker.take()
        self.future.remove_done_callback(self.wake)
        del self.future


def outcome_of(task: asyncio.Future[T]) -> Future[T]:
    return Join(task) if isinstance(task, Promise) else StockJoin(task)


def cancel(task: asyncio.Future[Any], message: object = None) -> None:
    """Cancel it from any thread. One that has failed is left to report that."""
    loop = task.get_loop()
    if task.done() or loop.is_closed():
        return
    if isinstance(task, Promise) or loop is running_loop():
        task.cancel(message)
    else:
        with contextlib.suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel, message)


class GivenTask(Branch[T]):
    """A task or an asyncio future that was passed in. It is cancelled only if it is `owned`."""

    def __init__(self, task: asyncio.Future[T], *, owned: bool) -> None:
        self._task = task
        self._outcome = outcome_of(task)
        self._owns_its_work = owned

    def _poll(self, cx: Context) -> Poll[T]:
        return self._outcome.poll(cx)

    def _wind_down(self, message: object) -> None:
        if not self._task.done():
            super()._wind_down(message)
            cancel(self._task, message)

    def _release(self) -> list[Future[Any]]:
        if self._owns_its_work:
            cancel(self._task)
        futures = [self._outcome]
        del self._task, self._outcome
        return futures


class ChildTask(Branch[T]):
    """A coroutine, which becomes a task at `start` or at the first poll."""

    def __init__(self, awaitable: Awaitable[T]) -> None:
        self._awaitable = awaitable
        self._task: asyncio.Future[T] | None = None
        self._is_wrapped = False

    def start(self) -> None:
        work = self._awaitable
        if self._on_decided is not None:
            work, self._is_wrapped = self._run_and_announce(), True
        if executor_is_running():
            task: asyncio.Future[T] = spawn_here(work)
        else:  # Not create_task(), whose factory may run it here and now.
            task = asyncio.Task(work if asyncio.iscoroutine(work) else wait_for(work))
        self._task, self._outcome = task, outcome_of(task)

    async def _run_and_announce(self) -> T:
        # The parent is polled a turn later. By then another child could have finished too.
        try:
            value = await self._awaitable
        except Exception:
            self._announce_decision()
            raise
        self._announce_decision()
        return value

    def _poll(self, cx: Context) -> Poll[T]:
        if self._task is None:
            if self._is_cancelled:
                raise self._cancellation()
            self.start()
        return self._outcome.poll(cx)

    def _wind_down(self, message: object) -> None:
        if self._task is None or not self._task.done():
            super()._wind_down(message)
        if self._task is not None:
            cancel(self._task, message)

    def _release(self) -> list[Future[Any]]:
        self._on_decided = None
        if self._task is None or self._is_wrapped:
            discard(self._awaitable)
        if self._task is None:
            return []
        cancel(self._task)
        futures = [self._outcome]
        del self._task, self._outcome
        return futures

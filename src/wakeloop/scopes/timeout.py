"""`async with timeout(seconds)`."""

import threading
from asyncio import CancelledError, Task
from typing import Any, Self

from wakeloop.aio.spawn import current_task
from wakeloop.core.future import Future
from wakeloop.core.waker import Context, Waker
from wakeloop.runtime.sleep import now, sleep


class TimeoutScope:
    """Cancels its block at a deadline, and raises TimeoutError in place of that cancellation."""

    __slots__ = ("_deadline", "_expired", "_lock", "_requests", "_seconds", "_task", "_timer")

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._task: Task[Any] | None = None
        self._timer: Future[None] | None = None
        self._requests = -1  # To cancel the task, before this block. -1 until it is entered.
        self._expired = False
        self._lock = threading.RLock()  # Another worker may fire the timer as the block ends.

    def when(self) -> float | None:
        """The deadline, as a time from `now()`."""
        return self._deadline

    def expired(self) -> bool:
        return self._expired

    def reschedule(self, when: float | None) -> None:
        """Move the deadline to a time from `now()`, or to None for no limit."""
        timer = None if when is None else sleep(when - now())
        with self._lock:
            if self._task is None or self._expired:
                raise RuntimeError("a timeout can be moved only inside its block, until it expires")
            if self._timer is not None:
                self._timer.close()
            self._deadline, self._timer = when, None
            if timer is not None:
                self._set(timer)

    async def __aenter__(self) -> Self:
        task = current_task()
        if task is None or self._requests >= 0:
            raise RuntimeError("a timeout scope can be entered once, and only inside a task")
        self._task, self._requests = task, task.cancelling()
        if self._seconds is not None:
            self._deadline = now() + self._seconds
            self._set(sleep(self._seconds))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        with self._lock:
            task, self._task = self._task, None
        if self._timer is not None:
            self._timer.close()
        if not self._expired or task is None:
            return
        if task.uncancel() <= self._requests and isinstance(error, CancelledError):
            raise TimeoutError("the block's deadline has passed") from error

    def _set(self, timer: Future[None]) -> None:
        def expire() -> None:
            with self._lock:
                task = self._task
                # A closing executor wakes every timer.
                if task is not None and timer is self._timer and not task.get_loop().is_closed():
                    self._expired = True
                    task.cancel()

        self._timer = timer
        timer.poll(Context(Waker.from_fn(expire)))

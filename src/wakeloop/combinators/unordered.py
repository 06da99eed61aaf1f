"""A changing set of things to wait for, whose results come as they finish."""

import contextvars
import functools
import itertools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Generic, Self, TypeVar

from wakeloop.aio.foreign import report
from wakeloop.combinators.group import close_child
from wakeloop.combinators.subtask import Borrowed, as_child
from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.basics import poll_fn
from wakeloop.core.coroutine import check_awaitables
from wakeloop.core.errors import CancelledError, cancelled_error, check_at_least_one, discard
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context, Waker
from wakeloop.runtime.runtime import executor_is_running, require_executor

T = TypeVar("T")


class Unordered(Generic[T]):
    """Gives each result to `async for` as it finishes, and ends when none is left.

    The first read or push starts the children. Each is a task, which runs whether or not anyone is
    reading. A child's error is raised in place of its result, and the others go on. With a `limit`,
    no more than that many are running or unread at a time.

    Cancelling the task that waits on it cancels the unfinished children, and waits for them.
    Results that were ready stay. An `anext()` that loses a `select` or a `timeout` cancels nothing.
    A task that was pushed is never cancelled.
    """

    _was_read = _is_cancelling = False

    def __init__(
        self, awaitables: Iterable[Awaitable[T]] = (), *, limit: int | None = None
    ) -> None:
        self._limit = sys.maxsize if limit is None else check_at_least_one(limit, "a limit")
        self._supply: Iterator[Awaitable[T]] = iter(())  # What is taken only as there is room.
        self._lock = threading.RLock()
        self._unstarted: deque[tuple[Awaitable[T], contextvars.Context]] = deque()
        self._children: dict[int, tuple[Future[T], Context]] = {}
        self._numbers = itertools.count()
        self._woken: deque[int] = deque()
        self._outcomes: deque[Ready[T] | BaseException] = deque()
        self._changed = AtomicWaker()
        self._call_at_home: Callable[[Callable[[], object]], object] | None = None
        self._reader: weakref.ref[Next[T]] | None = None
        if not isinstance(awaitables, Iterable):
            discard(awaitables)
            raise TypeError(
                f"Unordered() needs an iterable of awaitables, not {awaitables!r}: put it in a list"
            )
        if limit is None or isinstance(awaitables, (list, tuple, set)):
            self._queue(awaitables, "Unordered")
        else:
            self._supply = iter(awaitables)

    def push(self, awaitable: Awaitable[T]) -> None:
        """Add one and start it, from any thread."""
        self._queue([awaitable], "push")
        if executor_is_running() or running_loop() is not None:
            self._start()
        elif self._call_at_home is not None:
            self._call_at_home(self._start)
        self._changed.wake()

    def __len__(self) -> int:
        """How many results are still to come."""
        with self._lock:
            return len(self._unstarted) + len(self._children) + len(self._outcomes)

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Future[T]:
        self._was_read = True
        return Next(self)

    def close(self) -> None:
        """Empty it: cancel its children, and report unread errors. Dropping it does the same."""
        with self._lock:
            self._close_unstarted()
            children, self._children, self._is_cancelling = self._children, {}, False
            for child, _ in children.values():
                close_child(child)
            while self._outcomes:
                error = self._outcomes.popleft()
                if not isinstance(error, (Ready, CancelledError)):
                    report("a child of Unordered() failed, and nobody read its error", error)
        self._changed.wake()

    async def aclose(self) -> None:
        """As `close`, and then wait until the children have finished."""
        self._cancel(None)
        try:
            await poll_fn(lambda cx: Ready(None) if self._has_wound_down(cx) else PENDING)
        finally:
            self.close()

    def __del__(self) -> None:
        # The coroutines of one that was never used are left for Python to warn of.
        if self._was_read or getattr(self, "_call_at_home", None):
            self.close()

    def __repr__(self) -> str:
        return f"<Unordered of {len(self)}>"

    def _queue(self, awaitables: Iterable[Awaitable[T]], caller: str) -> None:
        context = contextvars.copy_context()
        self._unstarted.extend([(each, context) for each in check_awaitables(awaitables, caller)])

    def _start(self) -> None:
        """Start what was pushed, and remember where, for the pushes of plain threads."""
        if loop := running_loop():
            self._call_at_home = loop.call_soon_threadsafe
        elif executor_is_running():
            spawn = require_executor("Unordered()")._spawn
            self._call_at_home = lambda call: spawn(poll_fn(lambda _: Ready(call())), None)
        with self._lock:
            if self._is_cancelling:  # What a child pushes now would keep the wind-down going.
                self._close_unstarted()
            while len(self._children) + len(self._outcomes) < self._limit and self._has_more():
                awaitable, context = self._unstarted.popleft()
                child = context.copy().run(as_child, awaitable, True, False)
                number = next(self._numbers)
                wake = functools.partial(mark_woken, self._woken, number, self._changed)
                self._children[number] = child, Context(Waker.from_fn(wake))
                self._poll_child(number)

    def _has_more(self) -> bool:
        if not self._unstarted:
            try:
                self._queue(itertools.islice(self._supply, 1), "Unordered")
            except Exception as error:
                self._outcomes.append(error)
        return bool(self._unstarted)

    def _poll_child(self, number: int) -> None:
        child, cx = self._children[number]
        outcome: Poll[T] | BaseException
        try:
            outcome = child.poll(cx)
        except BaseException as error:
            close_child(child)
            outcome = error
        if outcome is not PENDING and self._children.pop(number, None) is not None:
            self._outcomes.append(outcome)
        del outcome  # An error's traceback holds this frame.

    def _poll_woken(self) -> None:
        """The caller holds the lock."""
        for _ in range(len(self._woken)):
            if (number := self._woken.popleft()) in self._children:
                self._poll_child(number)

    def _close_unstarted(self) -> None:
        self._supply = iter(())
        while self._unstarted:
            close_child(as_child(self._unstarted.popleft()[0], False, False))

    def _cancel(self, message: object) -> None:
        with self._lock:
            self._is_cancelling = True
            self._close_unstarted()
            self._poll_woken()
            for number, (child, _) in list(self._children.items()):
                if not child.begin_cancel(message):
                    del self._children[number]
                    close_child(child)

    def _has_wound_down(self, cx: Context) -> bool:
        with self._lock:
            self._changed.register(cx.waker)
            self._poll_woken()
            if not self._children:
                kept = [each for each in self._outcomes if not isinstance(each, CancelledError)]
                self._outcomes = deque(kept)
            return not self._children


def mark_woken(woken: deque[int], number: int, changed: AtomicWaker) -> None:
    woken.append(number)
    changed.wake()


class Next(Borrowed[T]):
    """The next result of an `Unordered`."""

    def __init__(self, source: Unordered[T]) -> None:
        self._source: Unordered[T] | None = source
        self._cancellation: tuple[object] | None = None

    def poll(self, cx: Context) -> Poll[T]:
        source = self._become_reader()
        if self._cancellation:
            if not source._has_wound_down(cx):
                return PENDING
            self.close()
            raise cancelled_error(*self._cancellation)
        with source._lock:
            source._changed.register(cx.waker)
            source._start()
            source._poll_woken()
            if source._children and not source._outcomes:
                return PENDING
            outcomes = [source._outcomes.popleft()] if source._outcomes else []
            source._start()
        self.close()
        del source  # An error's traceback holds this frame, and must not keep the children running.
        if not outcomes:
            raise StopAsyncIteration
        if isinstance(outcomes[0], StopAsyncIteration):
            raise RuntimeError("a child of Unordered() raised StopAsyncIteration") from outcomes[0]
        return take(outcomes)

    def begin_cancel(self, message: object) -> bool:
        self._cancellation = (message,)
        self._become_reader()._cancel(message)
        return True

    def close(self) -> None:
        source, self._source = self._source, None
        if source is not None and source._reader is not None and source._reader() is self:
            source._reader, source._is_cancelling = None, False
            source._changed.take()

    def _become_reader(self) -> Unordered[T]:
        source = self._source
        if source is None:
            raise RuntimeError(f"{self!r} has finished: a future is good for one await")
        with source._lock:
            if source._reader is not None and source._reader() not in (None, self):
                raise RuntimeError(
                    f"{source!r} is already being waited on: read it from one task at a time, "
                    "and share its results through a channel"
                )
            source._reader = weakref.ref(self)
        return source

    def __repr__(self) -> str:
        return "anext(Unordered)"


def take(outcomes: list[Ready[T] | BaseException]) -> Ready[T]:
    if isinstance(outcomes[0], Ready):
        return outcomes[0]
    raise outcomes.pop()  # type: ignore[misc]

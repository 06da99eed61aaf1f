"""A changing set of things to wait for, whose results come as they finish."""

import asyncio
import contextvars
import functools
import itertools
import sys
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeAlias, TypeVar

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.basics import poll_fn
from wakeloop.core.coroutine import check_awaitables
from wakeloop.core.errors import CancelledError, check_at_least_one, discard
from wakeloop.core.future import Future, warn_never_awaited
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import AtomicWaker, Context, Waker
from wakeloop.loop.foreign import report
from wakeloop.runtime.cancel import CancelScope
from wakeloop.runtime.runtime import executor_is_running, require_executor
from wakeloop.tasks.combinator import close_child, put_back
from wakeloop.tasks.spawn import current_task
from wakeloop.tasks.subtask import as_child

T = TypeVar("T")
# The future that was pushed, which can put back a result that nobody reads.
Giver: TypeAlias = Future[T] | None

UNREAD_ERROR = "a child of Unordered() failed, and nobody read its error"


class LatestReader:
    """Owns the children outside `async with`, so that a close cancels the reader before them."""

    task: "weakref.ref[asyncio.Task[Any]] | None" = None

    def become(self) -> None:
        task = current_task()
        self.task = None if task is None else weakref.ref(task)

    def done(self) -> bool:
        task = None if self.task is None else self.task()
        return task is None or task.done()

    def call_when_done(self, callback: Callable[[object], object]) -> None:
        if (task := None if self.task is None else self.task()) is not None:
            task.add_done_callback(callback)


class Unordered(Generic[T]):
    """Gives each result to `async for` as it finishes, and ends when none is left.

    The first read or push starts the children. Each is a task, which runs whether or not anyone is
    reading. A child's error is raised in place of its result, and the others go on. With a `limit`,
    no more than that many are running or unread at a time.

    Cancelling a read changes nothing. Leaving `async with` cancels the children, waits for them,
    and raises the first error that nobody has read. A task that was pushed is never cancelled.
    """

    _was_read = _is_cancelling = False
    _block: tuple[asyncio.Task[Any] | None, CancelScope] | None = None

    def __init__(
        self, awaitables: Iterable[Awaitable[T]] = (), *, limit: int | None = None
    ) -> None:
        self._limit = sys.maxsize if limit is None else check_at_least_one(limit, "a limit")
        self._supply: Iterator[Awaitable[T]] = iter(())  # What is taken only as there is room.
        self._lock = threading.RLock()
        self._unstarted: deque[tuple[Awaitable[T], contextvars.Context]] = deque()
        self._children: dict[int, tuple[Future[T], Context, Giver[T]]] = {}
        self._numbers = itertools.count()
        self._woken: deque[int] = deque()
        self._outcomes: deque[tuple[Ready[T] | BaseException, Giver[T]]] = deque()
        self._changed = AtomicWaker()
        self._call_at_home: Callable[[Callable[[], object]], object] | None = None
        self._latest_reader = LatestReader()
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
        if not self._is_interrupted() and (executor_is_running() or running_loop() is not None):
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
        if self._is_interrupted() and self._call_at_home is not None:
            self._call_at_home(self.close)
            return
        with self._lock:
            self._close_unstarted()
            children, self._children, self._is_cancelling = self._children, {}, False
            outcomes, self._outcomes = self._outcomes, deque()
            tasks = []
            for child, _, giver in children.values():
                if giver is not None and child is not giver:
                    tasks.append((child.target, giver))  # type: ignore[attr-defined]
                close_child(child)
            # Newest first, so that each value goes back at the front of its queue.
            for task, giver in reversed(tasks):
                put_back_when_done(task, giver)
            for outcome, giver in reversed(outcomes):
                if isinstance(outcome, Ready) and giver is not None:
                    put_back(giver, outcome.value)
            for outcome, _ in outcomes:
                if not isinstance(outcome, (Ready, CancelledError)):
                    report(UNREAD_ERROR, outcome)
        self._changed.wake()

    async def aclose(self) -> None:
        """As `close`, and then wait until the children have finished."""
        try:
            if cancellation := await self._wind_down(None):
                raise cancellation
        finally:
            cancellation = None  # The traceback holds this frame.
            self.close()

    async def __aenter__(self) -> Self:
        task = current_task()
        self._was_read, self._block = True, (task, CancelScope(task))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        (task, scope), self._block = self._block or (None, CancelScope(None)), None
        scope.exit()
        cancellation = error if isinstance(error, CancelledError) else None
        try:
            if isinstance(error, GeneratorExit) and task is not current_task():
                return  # The collector is closing the coroutine, which cannot wait.
            failure = None if error is cancellation else error
            cancellation = await self._wind_down(cancellation)
            if failure is None:
                failure = self._take_error()
            if failure is not None and cancellation is not None:
                scope.defer(cancellation, failure)
            failure = cancellation if failure is None else failure
            if failure is not None and failure is not error:
                raise failure
        finally:
            del task, scope
            error = failure = cancellation = None  # The traceback holds this frame.
            self.close()

    def __del__(self) -> None:
        # The coroutines of one that was never used are left for Python to warn of.
        if self._was_read or getattr(self, "_call_at_home", None):
            self.close()

    def __repr__(self) -> str:
        return f"<Unordered of {len(self)}>"

    def _is_interrupted(self) -> bool:
        """Whether a signal handler or a finalizer has called in, halfway through a change."""
        return self._lock._is_owned()  # type: ignore[attr-defined, no-any-return]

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
            if self._latest_reader.done():
                self._latest_reader.become()
            while len(self._children) + len(self._outcomes) < self._limit and self._has_more():
                self._start_child(*self._unstarted.popleft())

    def _start_child(self, awaitable: Awaitable[T], context: contextvars.Context) -> None:
        owner = self._latest_reader if self._block is None else self._block[0]
        child = context.copy().run(as_child, awaitable, True, False, owner)
        number = next(self._numbers)
        wake = functools.partial(mark_woken, self._woken, number, self._changed)
        giver = awaitable if isinstance(awaitable, Future) else None
        self._children[number] = child, Context(Waker.from_fn(wake)), giver
        self._poll_child(number)

    def _has_more(self) -> bool:
        if not self._unstarted:
            try:
                self._queue(itertools.islice(self._supply, 1), "Unordered")
            except Exception as error:
                self._outcomes.append((error, None))
        return bool(self._unstarted)

    def _poll_child(self, number: int) -> None:
        child, cx, giver = self._children[number]
        outcome: Poll[T] | BaseException
        try:
            outcome = child.poll(cx)
        except BaseException as error:
            close_child(child)
            outcome = error
        if outcome is not PENDING and self._children.pop(number, None) is not None:
            self._outcomes.append((outcome, giver))
        del outcome  # An error's traceback holds this frame.

    def _poll_woken(self) -> None:
        """The caller holds the lock."""
        for _ in range(len(self._woken)):
            if (number := self._woken.popleft()) in self._children:
                self._poll_child(number)

    def _close_unstarted(self) -> None:
        self._supply = iter(())
        while self._unstarted:
            close_child(as_child(self._unstarted.popleft()[0], False, False, None))

    def _take_error(self) -> BaseException | None:
        with self._lock:
            for index, (outcome, _) in enumerate(self._outcomes):
                if not isinstance(outcome, (Ready, CancelledError)):
                    del self._outcomes[index]
                    return outcome
        return None

    async def _wind_down(self, cancellation: CancelledError | None) -> CancelledError | None:
        """Cancel the children and wait for them. Returns the newest request that was passed on."""
        scope = CancelScope(current_task())
        scope.exit()
        while True:
            message = cancellation.args[:1] if cancellation else ()
            scope.cancel_children(functools.partial(self._cancel, *message), True)
            try:
                await poll_fn(self._poll_wound_down)
                return cancellation
            except CancelledError as request:
                cancellation = request

    def _cancel(self, message: object = None) -> None:
        with self._lock:
            self._is_cancelling = True
            self._close_unstarted()
            self._poll_woken()
            for number, (child, _, _) in list(self._children.items()):
                if not child.begin_cancel(message):
                    del self._children[number]
                    close_child(child)

    def _poll_wound_down(self, cx: Context) -> Poll[None]:
        with self._lock:
            self._changed.register(cx.waker)
            self._poll_woken()
            return PENDING if self._children else Ready(None)


def put_back_when_done(task: "asyncio.Task[T]", giver: Future[T]) -> None:
    """A closed child's task may have a value already, or get one in spite of its cancellation."""

    def settle(task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            return
        if (error := task.exception()) is None:
            put_back(giver, task.result())
        else:
            report(UNREAD_ERROR, error)

    if task.done():
        settle(task)
    else:
        getattr(task, "call_when_done", task.add_done_callback)(settle)


def mark_woken(woken: deque[int], number: int, changed: AtomicWaker) -> None:
    woken.append(number)
    changed.wake()


class Next(Future[T]):
    """The next result of an `Unordered`."""

    def __init__(self, source: Unordered[T]) -> None:
        self._source: Unordered[T] | None = source
        self._was_used = False
        self._giver: Giver[T] = None
        self._taken_from: weakref.ref[Unordered[T]] | None = None

    def poll(self, cx: Context) -> Poll[T]:
        source = self._become_reader()
        with source._lock:
            source._changed.register(cx.waker)
            source._start()
            source._poll_woken()
            if source._children and not source._outcomes:
                return PENDING
            outcomes = []
            if source._outcomes:
                outcomes.append(source._outcomes[0][0])
                self._giver = source._outcomes.popleft()[1]
            source._start()
        self.close()
        self._taken_from = weakref.ref(source)
        del source  # An error's traceback holds this frame, and must not keep the children running.
        if not outcomes:
            raise StopAsyncIteration
        if isinstance(outcomes[0], StopAsyncIteration):
            raise RuntimeError("a child of Unordered() raised StopAsyncIteration") from outcomes[0]
        return take(outcomes)

    def put_back(self, value: T) -> bool:
        source = None if self._taken_from is None else self._taken_from()
        giver, self._giver, self._taken_from = self._giver, None, None
        if source is None:
            return giver is not None and put_back(giver, value)
        with source._lock:
            source._outcomes.appendleft((Ready(value), giver))
        source._changed.wake()
        return True

    def close(self) -> None:
        source, self._source, self._was_used = self._source, None, True
        if source is not None and source._reader is not None and source._reader() is self:
            source._reader = None
            source._changed.take()

    def _become_reader(self) -> Unordered[T]:
        source, self._was_used = self._source, True
        if source is None:
            raise RuntimeError(f"{self!r} has finished: a future is good for one await")
        with source._lock:
            if source._reader is not None and source._reader() not in (None, self):
                raise RuntimeError(
                    f"{source!r} is already being waited on: read it from one task at a time, "
                    "and share its results through a channel"
                )
            source._reader = weakref.ref(self)
            source._latest_reader.become()
        return source

    def __del__(self) -> None:
        if not self._was_used:
            warn_never_awaited(self)

    def __repr__(self) -> str:
        return "anext(Unordered)"


def take(outcomes: list[Ready[T] | BaseException]) -> Ready[T]:
    if isinstance(outcomes[0], Ready):
        return outcomes[0]
    raise outcomes.pop()  # type: ignore[misc]

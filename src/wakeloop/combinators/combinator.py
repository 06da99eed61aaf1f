"""Taking a combinator's arguments, making children of them, and cancelling those."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

from wakeloop.combinators.branch import Branch
from wakeloop.combinators.children import Child, Children
from wakeloop.combinators.in_place import InPlace
from wakeloop.combinators.supervisor import close_future, pass_cancellation, report
from wakeloop.combinators.tasks import ChildTask, GivenTask
from wakeloop.aio.private import running_loop
from wakeloop.core.errors import discard, require_awaitable
from wakeloop.core.future import Future
from wakeloop.runtime.runtime import executor_is_running
from wakeloop.core.poll import Poll
from wakeloop.core.waker import Context

T = TypeVar("T")


def check_awaitables(awaitables: Iterable[Any], caller: str) -> list[Awaitable[Any]]:
    """Them as a list. If one cannot be awaited, the coroutines among them are closed."""
    taken: list[Any] = []
    try:
        taken.extend(awaitables)
        for each in taken:
            if isinstance(each, Future):
                continue
            if type(each) in (list, tuple, set):
                for inner in each:
                    discard(inner)
                raise TypeError(
                    f"{caller}() needs a coroutine or a Future, not a {type(each).__name__}: "
                    "pass each one by itself, as with *awaitables"
                )
            require_awaitable(each, caller)
    except BaseException:
        for each in taken:
            discard(each)
        raise
    return taken


def as_child(awaitable: Awaitable[T], *, racing: bool, owns_tasks: bool) -> Future[T]:
    """The future to poll for an argument. Children that are `racing` never run in parallel."""
    if isinstance(awaitable, Future):
        return awaitable
    if asyncio.isfuture(awaitable):
        return GivenTask(awaitable, owned=owns_tasks)
    if running_loop() is None and (racing or not executor_is_running()):
        return InPlace(awaitable)
    child = ChildTask(awaitable)
    if not racing:
        child.start()
    return child


def unused(awaitables: Iterable[Awaitable[Any]], *, owns_tasks: bool) -> list[Future[Any]]:
    """The futures to close, for arguments that never became children."""
    return [as_child(each, racing=True, owns_tasks=owns_tasks) for each in awaitables]


def cancel_children(children: Children, message: object = None, spare: int | None = None) -> None:
    """Close those that can be closed. The others stay, to be polled until they have wound down."""
    for child in children:
        if child.index == spare:
            continue
        future = child.future
        if getattr(future, "_owns_its_work", True) and pass_cancellation(future, message):
            children.hurry(child)
        else:
            children.remove(child)
            close_future(future)


def was_cancelled(child: Child) -> bool:
    return isinstance(child.error, asyncio.CancelledError)


def was_interrupted(child: Child) -> bool:
    """Whether a cancellation reached it before it had finished."""
    return isinstance(child.future, Branch) and child.future._is_cancelled


def report_failure(child: Child, caller: str) -> None:
    """Report a child that failed while it was being cancelled, since no `await` will raise that."""
    if child.error is not None and not was_cancelled(child):
        report(f"a child of {caller}() failed while it was being cancelled", child.error)


class Combinator(Branch[T]):
    """A future made of a fixed number of others. A subclass has `_poll_children`."""

    __slots__ = ("_children", "_size", "_unstarted")
    _name: str
    _racing: bool
    _owns_tasks: bool

    def __init__(self, awaitables: Iterable[Awaitable[Any]]) -> None:
        self._unstarted = check_awaitables(awaitables, self._name)
        self._size = len(self._unstarted)
        self._children = Children()

    def _poll(self, cx: Context) -> Poll[T]:
        if self._unstarted:
            if self._is_cancelled:
                raise self._cancellation()
            self._start()
        return self._poll_children(cx)

    def _start(self) -> None:
        # One at a time, so that whatever goes wrong, each is either unstarted or a child.
        self._unstarted.reverse()
        while self._unstarted:
            future = as_child(self._unstarted[-1], racing=self._racing, owns_tasks=self._owns_tasks)
            self._children.add(future)
            self._unstarted.pop()

    def _poll_children(self, cx: Context) -> Poll[T]:
        raise NotImplementedError

    def _wind_down(self, message: object) -> None:
        super()._wind_down(message)
        cancel_children(self._children, message)

    def _release(self) -> list[Future[Any]]:
        self._on_decided = None
        futures = self._children.clear()
        if self._unstarted:
            futures += unused(self._unstarted, owns_tasks=self._owns_tasks)
            self._unstarted = []
        return futures

    def __repr__(self) -> str:
        return f"{self._name}({len(self._children) + len(self._unstarted)} of {self._size} left)"

"""The cold attributes of futures and tasks: what asyncio and its libraries read, and the reprs."""

import contextvars
import reprlib
import threading
from types import CoroutineType, FrameType, GenericAlias
from typing import Any, TextIO

from wakeloop.ffi.frames import places_of
from wakeloop.loop.private import (
    future_repr,
    task_behind,
    task_get_stack,
    task_print_stack,
    task_repr,
)

# A task's repr holds that of the task it awaits. A long chain would raise RecursionError, which in
# debug mode's warning of a slow step stops the loop.
MOST_TASKS_IN_A_REPR = 10
showing = threading.local()


class FutureAttributes:
    """A base of our future and our task, beside `Completion`."""

    __slots__ = ()
    __class_getitem__: Any = classmethod(GenericAlias)
    _source_traceback = None

    @property
    def _loop(self: Any) -> Any:
        return self.get_loop() if self._is_bound else None

    @property
    def _state(self: Any) -> str:
        return "PENDING" if not self.done() else "CANCELLED" if self.cancelled() else "FINISHED"

    @property
    def _result(self: Any) -> Any:
        return self._peek()[0]

    @property
    def _exception(self: Any) -> Any:
        return self._peek()[1]

    @property
    def _log_traceback(self: Any) -> Any:
        return self._is_unretrieved

    @_log_traceback.setter
    def _log_traceback(self: Any, wanted: bool) -> None:
        if wanted:
            raise ValueError("_log_traceback can only be set to False")
        self._is_unretrieved = False

    @property
    def _callbacks(self: Any) -> list[tuple[Any, contextvars.Context]] | None:
        callbacks = []
        for waiter, context in self._waiters():
            if context is contextvars.Context:  # An empty one that has not been made.
                callbacks.append((waiter, contextvars.Context()))
            elif context is not None:
                callbacks.append((waiter, context))
            elif isinstance(waiter, TaskAttributes):
                callbacks.append((waiter._wakeup, waiter.get_context()))  # type: ignore[attr-defined]
        return callbacks or None

    @property
    def _asyncio_awaited_by(self: Any) -> frozenset[Any] | None:
        """For 3.14's call graphs. asyncio records this only on its own futures, so work it out."""
        tasks = {w if isinstance(w, TaskAttributes) else task_behind(w) for w, _ in self._waiters()}
        return frozenset(tasks - {None}) or None

    def __repr__(self: Any) -> str:
        return future_repr(self) if self._is_bound else f"<{type(self).__name__} uninitialized>"


class TaskAttributes(FutureAttributes):
    """The attributes that show a task's frames.

    asyncio's helpers raise if the frames change under them, and without the GIL they can crash. So
    they are given a snapshot of a task that another thread may step.
    """

    __slots__ = ()

    def get_stack(self: Any, *, limit: int | None = None) -> list[FrameType]:
        frames = task_get_stack(snapshot_of(self), limit)
        return [getattr(frame, "original", frame) for frame in frames]

    def print_stack(self: Any, *, limit: int | None = None, file: TextIO | None = None) -> None:
        frames = task_get_stack(snapshot_of(self), limit)
        task_print_stack(Snapshot(self, get_stack=lambda limit: frames), limit, file)

    def set_result(self, result: object, /) -> None:
        raise RuntimeError("Task does not support set_result operation")

    def set_exception(self, exception: object, /) -> None:
        raise RuntimeError("Task does not support set_exception operation")

    @reprlib.recursive_repr()
    def __repr__(self: Any) -> str:
        if not self._is_bound:
            return "<Task uninitialized>"
        depth = getattr(showing, "depth", 0)
        try:
            showing.depth = depth + 1
            return task_repr(snapshot_of(self)) if depth < MOST_TASKS_IN_A_REPR else "..."
        finally:
            showing.depth = depth


class Snapshot:
    """Passes for an object, but with some attributes fixed."""

    def __init__(self, original: object, **fixed: object) -> None:
        vars(self).update(fixed)
        self.original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def __repr__(self) -> str:
        return repr(self.original)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.original.__class__


def snapshot_of(task: Any) -> object:
    if not task._may_move:
        return task
    coroutine: object = task.get_coro()
    if type(coroutine) is CoroutineType:
        outermost = None
        if places := places_of(coroutine):
            frame, line = places[0]
            outermost = Snapshot(frame, f_lineno=line, f_back=None)
        coroutine = Snapshot(coroutine, cr_frame=outermost)
    return Snapshot(task, _coro=coroutine, _callbacks=task._callbacks)

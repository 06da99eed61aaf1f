"""The repr and the stack of a task that another thread may be stepping.

asyncio's code for these reads a coroutine's frames as it goes. It raises if they change meanwhile,
and without the GIL it can crash. So it is given a still picture of the task.
"""

import asyncio
import reprlib
from types import CoroutineType, FrameType
from typing import Any, TextIO

from wakeloop.aio.private import task_get_stack, task_print_stack, task_repr
from wakeloop.ffi.frames import places_of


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


def picture_of(task: asyncio.Task[Any]) -> Snapshot:
    coroutine: object = task.get_coro()
    if type(coroutine) is CoroutineType:
        outermost = None
        if places := places_of(coroutine):
            frame, line = places[0]
            outermost = Snapshot(frame, f_lineno=line, f_back=None)
        coroutine = Snapshot(coroutine, cr_frame=outermost)
    return Snapshot(task, _coro=coroutine)


@reprlib.recursive_repr()
def describe(task: asyncio.Task[Any]) -> str:
    return task_repr(picture_of(task))


def get_stack(task: asyncio.Task[Any], limit: int | None) -> list[FrameType]:
    return [getattr(frame, "original", frame) for frame in task_get_stack(picture_of(task), limit)]


def print_stack(task: asyncio.Task[Any], limit: int | None, file: TextIO | None) -> None:
    frames = task_get_stack(picture_of(task), limit)
    task_print_stack(Snapshot(task, get_stack=lambda limit: frames), limit, file)

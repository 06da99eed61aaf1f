"""Remembering the steps that took too long, and telling those who watch for them."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, Self

from wakeloop.ffi.frames import stacks_of
from wakeloop.observe import watchdog
from wakeloop.observe.probe import name_of_code, nearest_place, spell, task_and_code_of
from wakeloop.observe.watchdog import ExecutorThread
from wakeloop.observe.words import duration, printable

STALLS_KEPT = 16


class Stall(NamedTuple):
    task: str
    """The task's name, or "" for a callback."""
    coroutine: str
    """The name of its coroutine, or of the callback."""
    seconds: float
    gc_seconds: float
    """How much of that the garbage collector took."""
    place: str
    """The line that took most of the time, as "file:line". It is "" if none is known to have."""
    stack: tuple[str, ...]
    """The calls to that place, outermost first, each as "file:line in function"."""
    gil_seconds: float = 0
    """How much of the time it was seen to wait for the GIL."""
    ended_at: str = ""
    """The `await` at which the step ended, or "the end of" its code. "" if it goes on."""

    def __str__(self) -> str:
        text = f"{self.task or 'A callback'} stalled for {duration(self.seconds)}"
        if self.gc_seconds >= self.seconds / 10:
            text += f" ({duration(self.gc_seconds)} collecting garbage)"
        if self.gil_seconds >= self.seconds / 10:
            text += f" ({duration(self.gil_seconds)} waiting for the GIL)"
        text += f" in {self.coroutine}"
        if self.place:
            text += f", at {self.place}"
        elif self.gc_seconds + self.gil_seconds < self.seconds / 2:
            text += ", on an unknown line"
            text += f"; the step ended at {self.ended_at}" if self.ended_at else ""
        return printable(text)


class Step(NamedTuple):
    """A long step, which may still be running."""

    thread: ExecutorThread
    began: float
    stall: Stall
    seen: float
    """When it was at the stall's place, or else its middle."""


def blame(thread: ExecutorThread, began: float, stall: Stall) -> Step:
    """Name the line that was seen to take over half of the step, if there is one."""
    gil_seconds, lines = thread.findings(began)
    stall = stall._replace(gil_seconds=gil_seconds, gc_seconds=min(stall.gc_seconds, stall.seconds))
    place = max(lines, key=lambda place: lines[place][0], default="")
    if not place or lines[place][0] <= stall.seconds / 2:
        return Step(thread, began, stall, began + stall.seconds / 2)
    _, stack, seen = lines[place]
    calls = tuple(f"{spell(call)} in {call[0].co_qualname}" for call in stack)
    return Step(thread, began, stall._replace(place=place, stack=calls), seen)


def name_of(task: asyncio.Task[Any] | None) -> str:
    return "" if task is None else task.get_name()


def running_step(thread: ExecutorThread | None) -> Step | None:
    if thread is None or (step := thread.step_so_far()) is None:
        return None
    began, gc_seconds, task, stack = step
    if task is not None:
        name = name_of_code(task.get_coro())
    else:
        name = stack[0][0].co_qualname if stack else "compiled code"
    seconds = time.monotonic() - began
    return blame(thread, began, Stall(name_of(task), name, seconds, gc_seconds, "", ()))


class Watcher:
    """It watches every executor, from now until it is closed or its `with` block ends."""

    def __init__(self, seconds: float | timedelta, callback: Callable[[Stall], object]) -> None:
        self._name = type(self).__name__
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError(f"{self._name}() needs a plain function to call, not {callback!r}")
        self._callback, self._context = callback, contextvars.copy_context()
        watchdog.add_watcher(self, seconds, self._name)

    def close(self) -> None:
        """Stop watching."""
        watchdog.remove_watcher(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, step: Step) -> None:
        try:
            self._context.copy().run(self._callback, step.stall)
        except Exception as error:
            loop = step.thread.get_loop()
            details = {
                "message": f"Exception in the callback of {self._name}()",
                "exception": error,
            }
            try:
                loop.call_soon_threadsafe(loop.call_exception_handler, details)
            except RuntimeError:  # The loop has closed.
                loop.default_exception_handler(details)


class on_stall(Watcher):
    """Call `callback(stall)` on the loop's thread after each step of at least `seconds`."""

    def close(self) -> None:
        """Stop watching. If the step that does so has stalled, that is reported first."""
        step = running_step(watchdog.this_executor_thread())
        is_due = step is not None and self in watchdog.watchers_of(step.stall.seconds)
        super().close()
        if step is not None and is_due:
            self._step_ended(step)

    def _step_ended(self, step: Step) -> None:
        loop = step.thread.get_loop()
        if asyncio._get_running_loop() is loop:
            self._call(step)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(self._call, step)


class on_hang(Watcher):
    """Call `callback(stall)` once for each step that has run for `seconds` and is still running.

    The call is made on the watching thread, since the loop's own is stuck.
    """

    def __init__(self, seconds: float | timedelta, callback: Callable[[Stall], object]) -> None:
        self._reported: dict[int, float] = {}  # When each thread's last hung step began.
        super().__init__(seconds, callback)

    def _step_goes_on(self, step: Step) -> None:
        if self._reported.get(step.thread.ident) != step.began:
            self._reported[step.thread.ident] = step.began
            self._call(step)


def long_step_ended(
    thread: ExecutorThread,
    stepped: object,
    began: float,
    seconds: float,
    gc_seconds: float,
    is_stall: bool,
) -> None:
    task, code = task_and_code_of(stepped)
    (awaits,) = stacks_of([None if task is None else code])
    name = name_of_code(code)
    ended_at = spell(nearest_place(list(awaits))) or f"the end of {name}"
    stall = Stall(name_of(task), name, seconds, gc_seconds, "", (), 0, ended_at)
    step = blame(thread, began, stall)
    if is_stall:
        thread.meter.stalls.append((began + seconds, step.stall))
        del thread.meter.stalls[:-STALLS_KEPT]
    for watcher in watchdog.watchers_of(seconds):
        if isinstance(watcher, on_stall):
            watcher._step_ended(step)


def look_for_hangs() -> None:
    for step in filter(None, map(running_step, watchdog.executor_threads())):
        for watcher in watchdog.watchers_of(step.stall.seconds):
            if isinstance(watcher, on_hang):
                watcher._step_goes_on(step)


watchdog.set_listeners(long_step_ended, look_for_hangs)

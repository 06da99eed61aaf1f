"""The event loop: our hot paths from `LoopCore`, and asyncio's own code for the cold ones.

Each private name of asyncio's that is used or overridden here is listed in `loop/private.py`.

The hot paths pass by `_ready`, `_scheduled`, `_selector`, `_run_once` and `Handle._run`, and by any
patch of `time.monotonic`, `socket.send`, `SSLObject.write` or `BaseEventLoop.create_task`. They
enter a `context=` in C, so it must be a real `contextvars.Context`. A transport has no `_buffer`,
and its `_sock`, `_extra` and `_protocol` are read-only.
"""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, Literal, NoReturn

from wakeloop.loop.asyncgens import start_cleanup
from wakeloop.loop.loop_core import every_loop
from wakeloop.loop.private import ASYNCIO_LOOP_ATTRIBUTES, AsyncioLoop
from wakeloop.loop.signals import SignalLog, SignalLoop
from wakeloop.loop.task import Task
from wakeloop.loop.threaded_loop import ThreadedLoop
from wakeloop.loop.transports.sockets import SocketLoop
from wakeloop.system.forks import handled_signals, register_at_fork

Clock = Literal["real", "virtual"]
Tasks = Literal["wakeloop", "asyncio"]

new_loop_hooks: list[Callable[[], None]] = []


class NoSelector:
    """Stands where asyncio keeps its selector, which only its transports' reprs now look at."""

    def get_key(self, fd: int) -> NoReturn:
        raise KeyError(fd)

    def close(self) -> None:
        pass


class RefusesNesting(type):
    """nest_asyncio and its copies would run asyncio's turn, which finds nothing here to run."""

    def __setattr__(cls, name: str, value: object) -> None:
        # Their first patch takes the turns itself. A method that only wraps ours is let through.
        takes_turns = hasattr(value, "__code__") and "_run_once" in value.__code__.co_names
        if takes_turns and value is not asyncio.BaseEventLoop.run_forever:
            raise ValueError(
                "nest_asyncio cannot patch a wakeloop loop, which is not re-entrant: await the "
                "inner call, run it on another thread, or use asyncio's own loop"
            )
        super().__setattr__(name, value)


class EventLoop(SocketLoop, ThreadedLoop, SignalLoop, metaclass=RefusesNesting):
    """The executor as an `asyncio.AbstractEventLoop`."""

    # While an object's __dict__ is unused, the interpreter finds its methods twice as fast.
    __slots__ = (
        "_job_queues",
        "_lookup_pool",
        "_net_streams",
        "_pool_lock",
        "_pool_threads",
        "_signal_log",
        "_streams",
        "_ticked",
        "_ticking",
        "_unstarted",
        *ASYNCIO_LOOP_ATTRIBUTES.split(),
    )

    _closed: bool
    _thread_id: int | None

    def __init__(
        self, *, clock: Clock = "real", seed: int | None = None, tasks: Tasks | None = None
    ) -> None:
        self._set_options(clock, seed, tasks or os.environ.get("WAKELOOP_TASKS") or "wakeloop")
        self._ticking = self._ticked = False
        self._net_streams: dict[int, object] = {}  # By descriptor, a weak reference to the last.
        self._streams, self._unstarted, self._signal_log = {}, {}, SignalLog()
        self._forget_pools()
        self._timers_are_overridden = any(
            getattr(type(self), name) is not method for name, method in TIMER_METHODS.items()
        )
        AsyncioLoop.__init__(self, NoSelector())
        self._watcher = None  # We use no child watcher, and its `__del__` could lose a Ctrl-C.
        self._register()
        for hook in new_loop_hooks:
            hook()

    def _set_options(self, clock: str, seed: int | None, tasks: str) -> None:
        if clock not in ("real", "virtual"):
            raise ValueError(f"clock must be 'real' or 'virtual', not {clock!r}")
        if seed is not None and not isinstance(seed, int):
            raise TypeError(f"seed must be a whole number or None, not {seed!r}")
        if tasks not in ("wakeloop", "asyncio"):
            raise ValueError(
                f"tasks, or WAKELOOP_TASKS, must be 'wakeloop' or 'asyncio', not {tasks!r}"
            )
        self._configure(clock == "virtual", None if seed is None else new_random(seed))
        self._makes_asyncio_tasks = tasks == "asyncio"

    def __setattr__(self, name: str, value: object) -> None:
        if name in TIMER_METHODS:
            self._timers_are_overridden = True
        super().__setattr__(name, value)

    # Running and closing.

    def _run_once(self) -> None:
        """`run_forever` calls this for each turn. Here one call runs them all."""
        if self._thread_id is None:  # The program is stepping a stopped loop by hand.
            self.stop()
            self.run_forever()
            return
        try:
            self._ticked = bool(self._run_turns(self._ticking))
        finally:
            if self._unstarted and not self._ticking and not self._is_inherited:
                self._give_tasks_to_unstarted()
        self._stopping = True

    def _tick(self) -> bool:
        """Poll one ready task as the running loop, and say whether there was one."""
        self._check_running()
        self._ticking = True
        try:
            self.run_forever()
        finally:
            self._ticking = False
        return self._ticked

    def _check_closed(self) -> None:
        # `asyncio.Runner` runs its loop as it closes. A forked child's refusal would hide its exit.
        if self._is_inherited and isinstance(request := sys.exception(), SystemExit):
            raise request
        self._check_usable()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if not self.is_running():
                self._close_core()
                self._close_pools()
                self._unstarted.clear()

    def shutdown_asyncgens(self) -> Coroutine[Any, Any, None]:
        self._check_closed()  # Or a refusal to run the coroutine would leave it never awaited.
        return self._end_generators_and_orphans()

    async def _end_generators_and_orphans(self) -> None:
        """Orphans are children that have lost their parent, as a dropped `Unordered`'s have.

        They are not in `all_tasks()`, so nothing else in `asyncio.Runner` would wait for them.
        """
        await super().shutdown_asyncgens()
        if orphans := self._end_orphans():
            await asyncio.wait(orphans)

    def _end_orphans(self) -> list[Task[Any]]:
        """The owned tasks whose parent has finished. Each is cancelled, unless it has been."""
        owners = {task: owner for task in self._tasks() if (owner := task._owner) is not None}
        orphans = [task for task, owner in owners.items() if owner._parent is None]
        for task in orphans:
            owners[task]._abandon()
        return orphans

    def _asyncgen_finalizer_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        start_cleanup(lambda: AsyncioLoop._asyncgen_finalizer_hook(self, generator))

    def _after_fork(self) -> None:
        """In a child, replace all that a stopped loop would share with the parent."""
        if self._closed:
            return
        if self._follow_fork():
            self._renew_self_pipe()
            self._renew_pools()
        else:
            self._give_up_signals()

    def _make_subprocess_transport(self, *args: Any, **options: Any) -> Any:
        from wakeloop.loop.child_process import start_child  # Most programs start no process.

        return start_child(self, *args, **options)


def new_random(seed: int) -> Any:
    import random  # Only a test has a seed, and this is slow to import.

    return random.Random(seed)


# If a program replaces one of these, timers must go through its version.
TIMER_METHODS = {"time": EventLoop.time, "call_at": EventLoop.call_at}


def _after_fork() -> None:
    for loop in every_loop():
        loop._after_fork()


def _loops_signals() -> list[int]:
    return [number for loop in every_loop() for number in list(loop._signal_handlers)]


handled_signals.append(_loops_signals)
register_at_fork(after_in_child=_after_fork)


def new_event_loop(
    *, clock: Clock = "real", seed: int | None = None, tasks: Tasks | None = None
) -> EventLoop:
    """A new executor, as an asyncio event loop. `clock` and `seed` are as for `Executor`.

    With `tasks="asyncio"` its tasks and futures are CPython's own, for tools that need those.
    """
    return EventLoop(clock=clock, seed=seed, tasks=tasks)

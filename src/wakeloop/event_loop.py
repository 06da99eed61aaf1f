"""The event loop: our hot paths from `LoopCore`, and asyncio's own code for the cold ones.

Each private name of asyncio's that is used or overridden here is listed in `aio/private.pyx`.
"""

import asyncio
import concurrent.futures
import os
import random
import signal
import threading
from collections.abc import AsyncGenerator, Callable
from typing import Any, Literal, NoReturn, TypeVar, TypeVarTuple

from wakeloop.aio.asyncgens import start_cleanup
from wakeloop.aio.loop_core import adopt_loop_methods, every_loop
from wakeloop.aio.private import ASYNCIO_LOOP_ATTRIBUTES, AsyncioLoop
from wakeloop.aio.thread_pool import LoopReply, Reply, ThreadPool, new_default_executor, start_job
from wakeloop.transports.sockets import SocketLoop

T = TypeVar("T")
Args = TypeVarTuple("Args")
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
    """nest_asyncio would swap in a copy of asyncio's turn, which finds nothing here to run."""

    def __setattr__(cls, name: str, value: object) -> None:
        if str(getattr(value, "__module__", "")).startswith("nest_asyncio"):
            raise ValueError(
                "nest_asyncio cannot patch a wakeloop loop, which is not re-entrant: await the "
                "inner call, run it on another thread, or use asyncio's own loop"
            )
        super().__setattr__(name, value)


class EventLoop(SocketLoop, metaclass=RefusesNesting):
    """The executor as an `asyncio.AbstractEventLoop`."""

    # While an object's __dict__ is unused, the interpreter finds its methods twice as fast.
    __slots__ = (
        "_pool_lock",
        "_pool_threads",
        "_streams",
        "_ticked",
        "_ticking",
        *ASYNCIO_LOOP_ATTRIBUTES,
    )

    _closed: bool
    _csock: Any
    _executor_shutdown_called: bool
    _signal_handlers: dict[int, object]
    _default_executor: concurrent.futures.Executor | None

    def __init__(
        self, *, clock: Clock = "real", seed: int | None = None, tasks: Tasks | None = None
    ) -> None:
        self._closed = True  # For asyncio's finalizer, if an option is refused.
        self._set_options(clock, seed, tasks or os.environ.get("WAKELOOP_TASKS") or "wakeloop")
        self._ticking = self._ticked = False
        self._pool_lock = threading.Lock()
        self._pool_threads: set[threading.Thread] = set()
        self._streams = {}
        self._timers_are_overridden = any(
            getattr(type(self), name) is not method for name, method in TIMER_METHODS.items()
        )
        AsyncioLoop.__init__(self, NoSelector())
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
        self._configure(clock == "virtual", None if seed is None else random.Random(seed))
        self._makes_asyncio_tasks = tasks == "asyncio"

    def __setattr__(self, name: str, value: object) -> None:
        if name in TIMER_METHODS:
            self._timers_are_overridden = True
        super().__setattr__(name, value)

    # Running and closing.

    def _run_once(self) -> None:
        """`run_forever` calls this for each turn. Here one call runs them all."""
        self._ticked = bool(self._run_turns(self._ticking))
        self._stopping = True

    def _tick(self) -> bool:
        """Poll one ready task as the running loop, and say whether there was one."""
        AsyncioLoop._check_running(self)
        self._ticking = True
        try:
            self.run_forever()
        finally:
            self._ticking = False
        return self._ticked

    def _check_closed(self) -> None:
        self._check_usable()

    def close(self) -> None:
        try:
            super().close()
        finally:
            if not self.is_running():
                self._close_core()

    def _asyncgen_finalizer_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        start_cleanup(lambda: AsyncioLoop._asyncgen_finalizer_hook(self, generator))

    def _after_fork(self) -> None:
        """In a child, replace all that a stopped loop would share with the parent."""
        if self._closed or not self._follow_fork():
            return
        AsyncioLoop._close_self_pipe(self)
        AsyncioLoop._make_self_pipe(self)
        if self._signal_handlers:
            signal.set_wakeup_fd(self._csock.fileno())
        if self._pool_threads:  # The pool would wait for threads that are gone.
            self._default_executor = None
        self._pool_lock, self._pool_threads = threading.Lock(), set()

    # Signals.

    def _add_callback_signalsafe(self, handle: Any) -> None:
        self.call_soon(lambda: handle.cancelled() or handle._run())

    # Threads and child processes, which a virtual clock must not outrun.

    def run_in_executor(
        self, executor: concurrent.futures.Executor | None, func: Callable[[*Args], T], *args: *Args
    ) -> asyncio.Future[T]:
        self._check_usable()
        if self.get_debug():
            AsyncioLoop._check_callback(self, func, "run_in_executor")
        if executor is None:
            executor = self._get_default_executor()
        if type(executor) is ThreadPool and executor is self._default_executor:
            future: asyncio.Future[T] = self.create_future()
            self._start_job(func, args, LoopReply(future))
            return future
        job = executor.submit(func, *args)
        future = asyncio.wrap_future(job, loop=self)
        if self._clock_is_virtual:
            self._count_job(1)
            job.add_done_callback(lambda _: self._count_job(-1))
        return future

    async def shutdown_default_executor(self, *args: Any, **options: Any) -> None:
        self._count_job(1)
        try:
            await super().shutdown_default_executor(*args, **options)
        finally:
            self._count_job(-1)

    def _start_job(self, function: Callable[..., Any], args: tuple[Any, ...], reply: Reply) -> None:
        """Start a job on the default executor, from any thread."""
        executor = self._get_default_executor()
        if not self._clock_is_virtual:
            return start_job(executor, (function, args, reply, None))
        start_job(executor, (function, args, reply, lambda: self._count_job(-1)))
        self._count_job(1)

    def _get_default_executor(self) -> concurrent.futures.Executor:
        if self._executor_shutdown_called:
            AsyncioLoop._check_default_executor(self)
        if self._default_executor is None:
            with self._pool_lock:
                if self._default_executor is None:
                    self._default_executor = new_default_executor(self._pool_threads)
        return self._default_executor

    async def _make_subprocess_transport(self, *args: Any, **options: Any) -> Any:
        transport = await AsyncioLoop._make_subprocess_transport(self, *args, **options)
        self._pace_clock(transport)
        return transport


adopt_loop_methods(EventLoop)

# If a program replaces one of these, timers must go through its version.
TIMER_METHODS = {"time": EventLoop.time, "call_at": EventLoop.call_at}


def _after_fork() -> None:
    for loop in list(every_loop):
        # A loop is listed before its __init__ has run.
        if isinstance(loop, EventLoop) and hasattr(loop, "_signal_handlers"):
            loop._after_fork()


os.register_at_fork(after_in_child=_after_fork)


def new_event_loop(
    *, clock: Clock = "real", seed: int | None = None, tasks: Tasks | None = None
) -> EventLoop:
    """A new executor, as an asyncio event loop. `clock` and `seed` are as for `Executor`.

    With `tasks="asyncio"` its tasks and futures are CPython's own, for tools that need those.
    """
    return EventLoop(clock=clock, seed=seed, tasks=tasks)

"""The event loop: our hot paths from `LoopCore`, and asyncio's own code for the cold ones.

Each private name of asyncio's that is used or overridden here is listed in `aio/private.pyx`.
"""

import asyncio
import concurrent.futures
import os
import signal
import threading
from collections.abc import AsyncGenerator, Callable
from typing import Any, NoReturn, TypeVar, TypeVarTuple

from wakeloop.aio.asyncgens import start_cleanup
from wakeloop.aio.loop_core import adopt_loop_methods, every_loop
from wakeloop.aio.private import ASYNCIO_LOOP_ATTRIBUTES, AsyncioLoop
from wakeloop.transports.sockets import SocketLoop

T = TypeVar("T")
Args = TypeVarTuple("Args")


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
    _signal_handlers: dict[int, object]
    _default_executor: concurrent.futures.Executor | None

    def __init__(self) -> None:
        self._ticking = self._ticked = False
        self._pool_lock = threading.Lock()
        self._pool_threads: set[threading.Thread] = set()
        self._streams = {}
        self._timers_are_overridden = any(
            getattr(type(self), name) is not method for name, method in TIMER_METHODS.items()
        )
        AsyncioLoop.__init__(self, NoSelector())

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
        super().close()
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
        job = self._submit(executor, func, *args)
        future = asyncio.wrap_future(job, loop=self)
        self._hold_clock(job)
        return future

    async def shutdown_default_executor(self, *args: Any, **options: Any) -> None:
        self._count_job(1)
        try:
            await super().shutdown_default_executor(*args, **options)
        finally:
            self._count_job(-1)

    def _submit(
        self,
        executor: concurrent.futures.Executor | None,
        function: Callable[[*Args], T],
        *args: *Args,
    ) -> concurrent.futures.Future[T]:
        """Start a job on a thread pool, from any thread."""
        if executor is None:
            AsyncioLoop._check_default_executor(self)
            executor = self._default_executor or self._make_default_executor()
        return executor.submit(function, *args)

    def _make_default_executor(self) -> concurrent.futures.Executor:
        # A pool starts no thread until it has a job, so the loser of a race costs nothing.
        threads = self._pool_threads
        pool = concurrent.futures.ThreadPoolExecutor(
            thread_name_prefix="asyncio",
            initializer=lambda: threads.add(threading.current_thread()),
        )
        with self._pool_lock:
            if self._default_executor is None:
                self._default_executor = pool
            return self._default_executor

    def _hold_clock(self, job: concurrent.futures.Future[Any]) -> None:
        """Stop the virtual clock until `job` is done and its earlier callbacks have run."""
        if self._clock_is_virtual:
            self._count_job(1)
            job.add_done_callback(lambda _: self._count_job(-1))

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


def new_event_loop() -> EventLoop:
    """A new executor, as an asyncio event loop."""
    return EventLoop()

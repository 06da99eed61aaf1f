"""`Executor` and `run`, which put the parts together."""

import asyncio
import contextlib
import contextvars
import sys
import threading
from collections.abc import Awaitable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Self, TypeVar

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.errors import (
    closed_executor,
    discard,
    require_awaitable,
    wait_for,
)
from wakeloop.executor.shutdown import Shutdown
from wakeloop.executor.worker_threads import MOST_WORKERS, StopOnDrop, Workers
from wakeloop.loop.event_loop import Clock, EventLoop
from wakeloop.loop.task import Task
from wakeloop.runtime.runtime import executor_is_running, require_executor

T = TypeVar("T")


class Executor:
    """Owns tasks, and polls each one when it is woken. Use it in a `with` block, or close it.

    `workers=N` adds N threads that share the tasks from `spawn`, in parallel if Python has no GIL.

    `clock="virtual"` jumps to the next timer whenever nothing is ready, and `seed=K` shuffles the
    order of ready tasks, the same way for the same K. Both are for tests, and need `workers=0`.
    """

    _loop: EventLoop
    _workers: Workers | None = None

    def __init__(self, workers: int = 0, clock: Clock = "real", seed: int | None = None) -> None:
        _check_workers(workers, clock == "virtual" or seed is not None)
        self._loop = loop = EventLoop(clock=clock, seed=seed)
        loop._follows_forks = False  # In a child, the tasks and threads would be the parent's.
        self._runner = asyncio.Runner(loop_factory=lambda: loop)
        self._runner.get_loop()
        self._run_lock = threading.RLock()
        try:
            self._workers = Workers(loop, workers) if workers else None
        except BaseException:
            loop.close()
            raise
        self._stop_on_drop = StopOnDrop(self._workers) if self._workers else None
        self._shutdown = Shutdown(loop, self._workers)

    def spawn(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """Start a task, from any thread."""
        loop = self._loop
        # In a forked child the spawn fails, and the lock may be held for good.
        with contextlib.nullcontext() if loop._is_inherited else self._shutdown.spawn_lock:
            if not self._shutdown.refuses_spawns:
                return loop._spawn(awaitable, name)
        discard(awaitable)
        raise closed_executor("spawn")

    def block_on(self, awaitable: Awaitable[T]) -> T:
        """Run tasks on this thread until `awaitable` is done, and return its result.

        Ctrl-C cancels it, and then raises KeyboardInterrupt. A second Ctrl-C raises at once.
        """
        require_awaitable(awaitable, "block_on")
        with self._sole_use("block_on", awaitable):
            coroutine = awaitable if asyncio.iscoroutine(awaitable) else wait_for(awaitable)
            return self._runner.run(coroutine, context=contextvars.copy_context())

    def run(self) -> None:
        """Run until every task is done, including those that they spawn."""
        with self._sole_use("run"):
            self._shutdown.wait_for_tasks()

    def tick(self) -> bool:
        """Poll one ready task, and return whether there was one. It never waits."""
        with self._sole_use("tick"):
            return self._loop._tick()

    def close(self) -> None:
        """Cancel the tasks that are left and wait for them. Then end every thread."""
        if self._loop._is_inherited:  # A forked child must not run its parent's tasks.
            return self._release(wait=False)
        if self._loop.is_closed():
            with self._run_lock:  # A Ctrl-C may have cut an earlier call short.
                return self._release(wait=False)
        if threading.current_thread() in self._loop._pool_threads:
            raise RuntimeError(
                "close() was called in one of this executor's blocking calls, which it would wait "
                "for: close it from the thread that made it"
            )
        if self._thread_is_anothers():
            with ThreadPoolExecutor(1) as helper:
                return helper.submit(self.close).result()
        with self._sole_use("close"):
            if self._loop.is_closed():  # By another thread, just now.
                return None
            try:
                self._end_everything()
            except BaseException as error:
                self._release(wait=not isinstance(error, KeyboardInterrupt))
                raise
            self._release(wait=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("_loop", "_run_lock"):
                raise RuntimeError("this Executor is not initialized: make one with Executor()")
            return object.__getattribute__(self, name)

    @contextlib.contextmanager
    def _sole_use(self, caller: str, awaitable: object = None) -> Iterator[None]:
        """Have the executor for this thread, or say why not and discard `awaitable`."""
        locked = self._run_lock.acquire(blocking=False)
        try:
            _check_thread_is_free(f"Executor.{caller}")
            if self._loop.is_closed() and caller != "close":
                raise closed_executor(caller)
            if self._loop._is_inherited:
                self._loop._check_usable()
            if not locked or self._loop.is_running():
                raise RuntimeError(
                    f"{caller}() was called while another thread is running this executor: "
                    "from here, only spawn() can be used"
                )
        except RuntimeError:
            discard(awaitable)
            raise
        else:
            yield
        finally:
            if locked:
                self._run_lock.release()

    def _thread_is_anothers(self) -> bool:
        """Whether this thread is running some other loop or executor."""
        here = require_executor("close()") if executor_is_running() else running_loop()
        return here is not None and here is not self._loop

    def _end_everything(self) -> None:
        """An exit stops the loop, and is held until the close is over. A new Ctrl-C is not.

        The Ctrl-C that led to this close comes again if it was raised in a child, from its owner.
        """
        leaving, held = sys.exception(), None
        while True:
            try:
                self._shutdown.end_everything()
                break
            except SystemExit as request:
                held = request
            except KeyboardInterrupt as request:
                if request is not leaving:
                    raise
        if held is not None:
            raise held

    def _release(self, wait: bool) -> None:
        try:
            if self._workers:
                self._workers.close(wait)
                self._stop_on_drop = None
        finally:
            self._loop.close()


def _check_workers(workers: int, is_repeatable: bool) -> None:
    if not isinstance(workers, int):
        raise TypeError(f"workers must be a whole number of threads, not {workers!r}")
    if not 0 <= workers <= MOST_WORKERS:
        raise ValueError(f"workers must be from 0 (none) to {MOST_WORKERS}, not {workers}")
    if workers and is_repeatable:
        raise ValueError("a virtual clock or a seed needs workers=0: threads are not repeatable")


def _check_thread_is_free(caller: str) -> None:
    if executor_is_running() or running_loop() is not None:
        raise RuntimeError(
            f"{caller}() cannot be called from a running event loop or task, which it would "
            "block: use await there"
        )


def run(
    awaitable: Awaitable[T],
    *,
    workers: int = 0,
    clock: Clock = "real",
    seed: int | None = None,
    debug: bool | None = None,
) -> T:
    """Run `awaitable` on a new `Executor` and return its result. Tasks left over are cancelled."""
    require_awaitable(awaitable, "run")
    try:
        _check_thread_is_free("wakeloop.run")
        executor = Executor(workers, clock, seed)
    except Exception:
        discard(awaitable)
        raise
    with executor:
        if debug is not None:
            executor._loop.set_debug(debug)
        return executor.block_on(awaitable)

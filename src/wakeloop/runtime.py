"""`Executor` and `run`, which put the parts together."""

import asyncio
import contextvars
import itertools
import random
import threading
from collections.abc import Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from wakeloop.aio import EventLoop
from wakeloop.core.asyncio_private import hide_task, running_loop
from wakeloop.core.awaitables import (
    awaited_by,
    closed_executor,
    closes_a_generator,
    discard,
    require_awaitable,
    wait_for,
)
from wakeloop.core.basics import yield_now
from wakeloop.core.host import executor_is_running, require_executor
from wakeloop.core.task import Task
from wakeloop.workers import MOST_WORKERS, Workers

T = TypeVar("T")
Clock = Literal["real", "virtual"]

# A cancelled task may start another. One that always does so must not keep `close` from returning.
MOST_CANCEL_ROUNDS = 20


class Executor:
    """Owns tasks, and polls each one when it is woken. Use it in a `with` block, or close it.

    `workers=N` adds N threads that share the tasks from `spawn`, in parallel if Python has no GIL.

    `clock="virtual"` jumps to the next timer whenever nothing is ready, and `seed=K` shuffles the
    order of ready tasks, the same way for the same K. Both are for tests, and need `workers=0`.
    """

    _loop: EventLoop
    _workers: Workers | None = None

    def __init__(self, workers: int = 0, clock: Clock = "real", seed: int | None = None) -> None:
        _check_options(workers, clock, seed)
        shuffle = None if seed is None else random.Random(seed).shuffle
        self._loop = loop = EventLoop()
        loop._configure(clock == "virtual", shuffle)
        self._runner = asyncio.Runner(loop_factory=lambda: loop)
        self._runner.get_loop()
        self._spawn_lock, self._refusing = threading.RLock(), False
        try:
            self._workers = Workers(loop, workers) if workers else None
        except BaseException:
            loop.close()
            raise

    def spawn(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """Start a task, from any thread."""
        loop = self._loop
        with self._spawn_lock:
            if not self._refusing:
                return loop._spawn(awaitable, name)
        discard(awaitable)
        raise closed_executor("spawn")

    def block_on(self, awaitable: Awaitable[T]) -> T:
        """Run tasks on this thread until `awaitable` is done, and return its result.

        Ctrl-C cancels it, and then raises KeyboardInterrupt. A second Ctrl-C raises at once.
        """
        require_awaitable(awaitable, "block_on")
        try:
            self._check_free("block_on")
        except RuntimeError:
            discard(awaitable)
            raise
        coroutine = awaitable if asyncio.iscoroutine(awaitable) else wait_for(awaitable)
        return self._runner.run(coroutine, context=contextvars.copy_context())

    def run(self) -> None:
        """Run until every task is done, including those that they spawn."""
        self._check_free("run")
        self._loop.run_until_complete(self._start_hidden(self._drain(cancel=False)))

    def tick(self) -> bool:
        """Poll one ready task, and return whether there was one. It never waits."""
        self._check_free("tick")
        return self._loop._tick()

    def close(self) -> None:
        """Cancel the tasks that are left and wait for them. Then end every thread."""
        if self._loop.is_closed():
            return
        try:
            self._loop._check_usable()
        except RuntimeError:  # A forked child must not run its parent's tasks.
            return self._release()
        if self._thread_is_anothers():
            with ThreadPoolExecutor(1) as helper:
                return helper.submit(self.close).result()
        self._check_free("close")
        try:
            self._run_to_its_end(self._start_hidden(self._wind_down()))
        finally:
            self._release()

    def __del__(self) -> None:
        # Once their threads have let go, the rest is collected like an unclosed asyncio loop.
        if self._workers:
            self._workers.pool.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name == "_loop":
                raise RuntimeError("this Executor is not initialized: make one with Executor()")
            return object.__getattribute__(self, name)

    def _check_free(self, caller: str) -> None:
        _check_thread_is_free(f"Executor.{caller}")
        if self._loop.is_closed():
            raise closed_executor(caller)
        self._loop._check_usable()
        if self._loop.is_running():
            raise RuntimeError(
                f"{caller}() was called while another thread is running this executor: "
                "from here, only spawn() can be used"
            )

    def _thread_is_anothers(self) -> bool:
        """Whether this thread is running some other loop or executor."""
        here = require_executor("close()") if executor_is_running() else running_loop()
        return here is not None and here is not self._loop

    def _tasks(self) -> list[asyncio.Task[Any]]:
        """Ours in the order they were spawned, and then any stock ones."""
        return list(dict.fromkeys([*self._loop._tasks(), *asyncio.all_tasks(self._loop)]))

    def _start_hidden(self, work: Coroutine[Any, Any, None]) -> Task[None]:
        """A task of the executor's own. One that acts on `all_tasks()` must not find it there."""
        task = Task(work, loop=self._loop, name="Executor")
        hide_task(task)
        return task

    async def _drain(self, *, cancel: bool) -> None:
        for _ in range(MOST_CANCEL_ROUNDS) if cancel else itertools.count():
            tasks = [task for task in self._tasks() if task is not asyncio.current_task()]
            if not tasks:
                return
            if cancel:
                _cancel_each_once([task for task in tasks if not closes_a_generator(task)])
            await asyncio.wait(tasks)
            await yield_now()  # A generator that they dropped gets its task from a callback.

    async def _wind_down(self) -> None:
        if self._workers:
            self._workers.closing = True
        await self._drain(cancel=True)
        await self._loop.shutdown_asyncgens()
        if self._workers:
            self._workers.close_generators()
        await self._drain(cancel=True)
        await self._loop.shutdown_default_executor()
        with self._spawn_lock:
            self._refusing = True
        await self._drain(cancel=True)

    def _run_to_its_end(self, task: asyncio.Task[None]) -> None:
        """Another task's `sys.exit()` stops the loop. It waits until the rest have cleaned up."""
        request = None
        while not task.done():
            try:
                self._loop.run_until_complete(task)
            except SystemExit as error:
                request = error
        if request:
            raise request

    def _release(self) -> None:
        try:
            if self._workers:
                self._workers.close()
        finally:
            self._loop.close()


def _cancel_each_once(tasks: list[asyncio.Task[Any]]) -> None:
    # A request passes down to the task that is awaited. So start from those that nobody awaits, or
    # a long chain would be walked once for each link.
    awaited = {id(awaited_by(task)) for task in tasks}
    requests = [(task, task.cancelling()) for task in tasks]
    for task, before in sorted(requests, key=lambda request: id(request[0]) in awaited):
        if task.cancelling() == before:
            task.cancel()


def _check_options(workers: int, clock: Clock, seed: int | None) -> None:
    if not isinstance(workers, int):
        raise TypeError(f"workers must be a whole number of threads, not {workers!r}")
    if not 0 <= workers <= MOST_WORKERS:
        raise ValueError(f"workers must be from 0 (none) to {MOST_WORKERS}, not {workers}")
    if clock not in ("real", "virtual"):
        raise ValueError(f"clock must be 'real' or 'virtual', not {clock!r}")
    if seed is not None and not isinstance(seed, int):
        raise TypeError(f"seed must be a whole number or None, not {seed!r}")
    if workers and (clock == "virtual" or seed is not None):
        raise ValueError("a virtual clock or a seed needs workers=0: threads are not repeatable")


def _check_thread_is_free(caller: str) -> None:
    if executor_is_running() or running_loop() is not None:
        raise RuntimeError(
            f"{caller}() cannot be called from a running event loop or task, which it would "
            "block: use await there"
        )


def run(
    awaitable: Awaitable[T], *, workers: int = 0, clock: Clock = "real", seed: int | None = None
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
        return executor.block_on(awaitable)

"""`Executor` and `run`, which put the parts together."""

import asyncio
import contextvars
import random
from collections.abc import Awaitable
from typing import Any, Literal, Self, TypeVar

from wakeloop.aio import EventLoop
from wakeloop.core.asyncio_private import running_loop
from wakeloop.core.awaitables import discard, require_awaitable, wait_for
from wakeloop.core.host import executor_is_running
from wakeloop.core.task import Task

T = TypeVar("T")
Clock = Literal["real", "virtual"]


class Executor:
    """Owns tasks, and polls each one when it is woken. Use it in a `with` block, or close it.

    `clock="virtual"` jumps to the next timer whenever nothing is ready, and `seed=K` shuffles the
    order of ready tasks, the same way for the same K. Both are for tests.
    """

    def __init__(self, workers: int = 0, clock: Clock = "real", seed: int | None = None) -> None:
        if clock not in ("real", "virtual"):
            raise ValueError(f"clock must be 'real' or 'virtual', not {clock!r}")
        shuffle = None if seed is None else random.Random(seed).shuffle
        self._loop = loop = EventLoop()
        loop._configure(clock == "virtual", shuffle)
        self._runner = asyncio.Runner(loop_factory=lambda: loop)
        self._runner.get_loop()

    def spawn(self, awaitable: Awaitable[T], name: str | None = None) -> Task[T]:
        """Start a task, from any thread."""
        return self._loop._spawn(awaitable, name)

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
        self.block_on(self._drain(cancel=False))

    def tick(self) -> bool:
        """Poll one ready task, and return whether there was one. It never waits."""
        self._check_free("tick")
        return self._loop._tick()

    def close(self) -> None:
        """Cancel the tasks that are left, wait for them, and free everything."""
        if self._loop.is_closed():
            return
        try:
            self._loop._check_usable()
        except RuntimeError:  # A forked child must not run its parent's tasks.
            self._loop.close()
            return
        self._check_free("close")
        try:
            if self._tasks():
                self._loop.run_until_complete(self._drain(cancel=True))
        except BaseException:
            self._loop.close()
            raise
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name == "_loop":
            raise RuntimeError("this Executor is not initialized: make one with Executor()")
        raise AttributeError(f"'Executor' object has no attribute {name!r}")

    def _check_free(self, caller: str) -> None:
        _check_thread_is_free(f"Executor.{caller}")
        if self._loop.is_closed():
            raise RuntimeError(
                f"{caller}() was called on an executor that is closed: make a new one"
            )
        self._loop._check_usable()
        if self._loop.is_running():
            raise RuntimeError(
                f"{caller}() was called while another thread is running this executor: "
                "from here, only spawn() can be used"
            )

    def _tasks(self) -> list[asyncio.Task[Any]]:
        """Ours in the order they were spawned, and then any stock ones."""
        return list(dict.fromkeys([*self._loop._tasks(), *asyncio.all_tasks(self._loop)]))

    async def _drain(self, *, cancel: bool) -> None:
        while tasks := [task for task in self._tasks() if task is not asyncio.current_task()]:
            if cancel:
                for task in tasks:
                    task.cancel()
            await asyncio.wait(tasks)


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

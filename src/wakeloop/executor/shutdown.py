"""How an executor comes to have no tasks: by waiting for them, or by cancelling them."""

import asyncio
import functools
import sys
import threading
from typing import Any

from wakeloop.core.basics import yield_now
from wakeloop.executor.worker_threads import Workers
from wakeloop.loop.all_tasks import awaiters_of, stock_tasks_of
from wakeloop.loop.asyncgens import closes_a_generator, comes_of_a_cleanup
from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.dump import dump
from wakeloop.runtime.cancel import CancelScope, has_owner
from wakeloop.tasks.unordered import LatestReader

# A cancelled task may start another. One that always does so must not keep `close` from returning.
# After three times this many rounds such a task is given up, and reported as destroyed.
MOST_CANCEL_ROUNDS = 20
SECONDS_BEFORE_DUMP = 10
SECONDS_OF_HEAD_START = 0.05


class Shutdown:
    """The coroutines here run in a task on the loop, which `tasks` leaves out."""

    def __init__(self, loop: EventLoop, workers: Workers | None) -> None:
        self.loop, self.workers = loop, workers
        self.spawn_lock = threading.RLock()  # Held for each spawn from outside.
        self.refuses_spawns = False

    def tasks(self) -> list[asyncio.Task[Any]]:
        """The unfinished tasks: ours in the order they were spawned, and then any stock ones."""
        tasks = dict.fromkeys([*self.loop._tasks(), *stock_tasks_of(self.loop)])
        own = asyncio.current_task()
        return [task for task in tasks if task is not own]

    async def wait_for_tasks(self) -> None:
        while tasks := self.tasks():
            await _wait_for(tasks)

    async def end_everything(self) -> None:
        if self.workers:
            self.workers.closing = True
        self.scope = CancelScope(None)
        self.loop.call_later(SECONDS_BEFORE_DUMP, print_dump)
        await self.end_tasks()
        await self.loop.shutdown_asyncgens()
        await self.end_tasks_and_generators()
        await self.loop.shutdown_default_executor()
        with self.spawn_lock:
            self.refuses_spawns = True
        await self.end_tasks_and_generators()

    async def end_tasks(self) -> None:
        for _ in range(MOST_CANCEL_ROUNDS):
            if not (tasks := self.tasks()):
                return
            if self.workers:  # A step that has spawned one of these may be about to await it.
                await self.workers.await_steps()
            # Look afresh: the workers' lists are read in turn, and may show a child but no parent.
            latest = self.tasks() if self.workers else tasks
            closers = [task for task in latest if closes_a_generator(task)]
            if closers:
                tasks = [
                    t for t in tasks if not closes_a_generator(t) and not comes_of_a_cleanup(t)
                ]
            roots = [task for task in tasks if not has_owner(task) and not awaiters_of(task)]
            ending = closers + [task for task in tasks if getattr(task, "_owner", None) is task]
            if not roots and not ending and latest == tasks:  # The tasks await in rings.
                roots = [task for task in tasks if not has_owner(task)] or tasks
            # A task that is waited for through `shield` or `wait` goes second. Its end could
            # otherwise reach its waiter as another cancellation, ahead of the close's own.
            watched = {task: None for task in roots if task._callbacks}
            self.cancel(first := [task for task in roots if task not in watched])
            if first and watched:
                await asyncio.wait(first, timeout=SECONDS_OF_HEAD_START)
            self.cancel(list(watched))
            for task in tasks:  # A root's cleanup may need such a task to let go of a lock.
                if isinstance(owner := getattr(task, "_owner", None), LatestReader):
                    owner.call_when_done(functools.partial(self.cancel_if_unowned, task))
            await _wait_for(roots + ending)

    def cancel(self, tasks: list[asyncio.Task[Any]]) -> None:
        """All of a close's requests have one cause, so a later round cuts no cleanup short."""
        for task, requests in [(task, task.cancelling()) for task in tasks]:
            # `cancel` would silence a finished task's error, and walk a ring once for each member.
            if not task.done() and (task.cancelling() == requests or not awaiters_of(task)):
                self.scope.cancel_children(task.cancel, False)

    def cancel_if_unowned(self, task: asyncio.Task[Any], _: object) -> None:
        self.cancel([] if has_owner(task) else [task])

    async def end_tasks_and_generators(self) -> None:
        """End the tasks, and the async generators that workers started. The loop ends its own."""
        await self.end_tasks()
        if not self.workers or not self.workers.has_generators:
            return
        for _ in range(MOST_CANCEL_ROUNDS):
            with self.spawn_lock:  # Not while some task may be using one.
                none_left = not self.tasks() and not self.workers.close_generators()
            if none_left:
                await self.workers.await_barrier()
            await self.end_tasks()
            if none_left:
                return


def print_dump() -> None:
    heading = f"wakeloop: closing has waited {SECONDS_BEFORE_DUMP} s for a cleanup or a thread."
    print(heading, dump(), sep="\n", end="", file=sys.stderr, flush=True)


async def _wait_for(tasks: list[asyncio.Task[Any]]) -> None:
    if tasks:
        await asyncio.wait(tasks)
    await yield_now()  # A dropped async generator gets its closing task from a callback.

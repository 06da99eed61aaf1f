"""How an executor comes to have no tasks: by waiting for them, or by cancelling them (rule 5).

A close goes in rounds. Each cancels the *outermost* tasks, which nobody owns or awaits, and waits
for them. The other tasks get the request from those, in their own time, and so get it only once.

`asyncio.run` cancels every task at once instead, and a program may rely on that. Its cleanup may
wait for a task that the request has not reached. So a round that goes on for some seconds cancels
such tasks too.
"""

import asyncio
import math
import sys
import threading
from collections.abc import Coroutine, Iterable
from typing import Any, TypeAlias

from wakeloop.core.future import Future
from wakeloop.executor.worker_threads import Workers
from wakeloop.loop.all_tasks import awaiters_of, stock_tasks_of
from wakeloop.loop.asyncgens import closes_a_generator, comes_of_a_cleanup
from wakeloop.loop.event_loop import EventLoop
from wakeloop.loop.loop_core import Readable
from wakeloop.loop.task import Task
from wakeloop.tasks.spawn import awaited_by

AnyTask: TypeAlias = asyncio.Task[Any]

# A cancelled task may start another. One that always does so must not keep `close` from returning.
# After three times this many rounds such a task is given up, and reported as destroyed.
MOST_ROUNDS = 20
SECONDS_BEFORE_SWEEP = 3
SWEEPS_IN_A_ROUND = 3  # Not counting those that find a task to cancel.
SECONDS_BEFORE_DUMP = 10


class Shutdown:
    """Its methods run the loop, so they are called while that is stopped."""

    def __init__(self, loop: EventLoop, workers: Workers | None) -> None:
        self.loop, self.workers = loop, workers
        self.spawn_lock = threading.RLock()  # Held for each spawn from outside.
        self.refuses_spawns = self.has_begun = False
        # The tasks that there were as the close began, with each one's `cancelling()`.
        self.at_start: dict[AnyTask, int] = {}
        self.connections_at_start: set[Any] = set()
        self.cancelled: set[AnyTask] = set()
        self.given_up: set[AnyTask] = set()

    def tasks(self) -> list[AnyTask]:
        """The unfinished tasks: ours in the order they were spawned, and then any stock ones."""
        tasks = dict.fromkeys([*self.loop._tasks(), *stock_tasks_of(self.loop)])
        return [task for task in tasks if task not in self.given_up]

    def wait_for_tasks(self) -> None:
        while tasks := self.tasks():
            self.run_until_done(tasks)

    def end_everything(self) -> None:
        """If an exit interrupts this, it can be called again, and cancels no task twice."""
        if not self.has_begun:
            if self.workers:
                self.workers.closing = True
            self.at_start = {task: task.cancelling() for task in self.tasks()}
            self.loop.call_later(SECONDS_BEFORE_DUMP, print_dump)
            self.connections_at_start = self.loop._connections()
            self.has_begun = True
        self.end_tasks()
        self.run_step(self.loop.shutdown_asyncgens())
        self.end_tasks_and_generators()
        self.run_step(self.loop.shutdown_default_executor())
        with self.spawn_lock:
            self.refuses_spawns = True
        self.end_tasks_and_generators()
        self.run_until_done([task for task in self.tasks() if is_blocking_call(task)])

    def end_tasks_and_generators(self) -> None:
        """End the tasks, and the async generators that workers started. The loop ends its own."""
        self.end_tasks()
        if not self.workers or not self.workers.has_generators:
            return
        for _ in range(MOST_ROUNDS):
            with self.spawn_lock:  # Not while some task may be using one.
                none_left = not self.tasks_to_end() and not self.workers.close_generators()
            if none_left:
                self.run_until_done(self.workers.start_barrier())
            self.end_tasks()
            if none_left:
                return

    def tasks_to_end(self) -> list[AnyTask]:
        """A blocking call is left to the pool's shutdown, unless whoever awaits it cancels it."""
        return [task for task in self.tasks() if not is_blocking_call(task)]

    def end_tasks(self) -> None:
        deadline = math.inf
        for _ in range(MOST_ROUNDS):
            if self.loop.time() > deadline:
                self.given_up.update(filter(self.may_give_up, self.tasks_to_end()))
            if not (tasks := self.tasks_to_end()):
                return
            self.wait_for_round(self.begin_round(tasks))
            deadline = min(deadline, self.loop.time() + SECONDS_BEFORE_SWEEP * SWEEPS_IN_A_ROUND)

    def begin_round(self, tasks: list[AnyTask]) -> list[AnyTask]:
        """Cancel the outermost of `tasks`, and return those to wait for."""
        latest = tasks
        if self.workers:
            # A step that has spawned one of these may be about to await it. And the workers' lists
            # are read in turn, so the first look may have shown a child without its parent.
            self.workers.wait_for_steps()
            latest = self.tasks_to_end()
        closers = [task for task in latest if closes_a_generator(task)]
        if closers:
            tasks = [t for t in tasks if not closes_a_generator(t) and not comes_of_a_cleanup(t)]
        outermost = [task for task in tasks if not has_owner(task) and not awaiters_of(task)]
        # Children whose parent has finished go last. Their owner may have passed to another task.
        orphans = [] if outermost or closers else self.loop._end_orphans()
        if not outermost and not closers and not orphans and latest == tasks:
            # The tasks wait in rings. Cancelling one member reaches the rest of its ring.
            outermost = [task for task in tasks if not has_owner(task)] or tasks
        self.cancel(outermost)
        return [*outermost, *closers, *orphans]

    def wait_for_round(self, tasks: list[AnyTask]) -> None:
        idle_sweeps = 0
        while idle_sweeps < SWEEPS_IN_A_ROUND:
            if self.run_until_done(tasks, SECONDS_BEFORE_SWEEP):
                return
            cancelled_before = len(self.cancelled)
            self.sweep(tasks, is_last=idle_sweeps == SWEEPS_IN_A_ROUND - 1)
            idle_sweeps = idle_sweeps + 1 if len(self.cancelled) == cancelled_before else 0
        self.run_until_done([task for task in tasks if not self.may_give_up(task)])
        self.given_up.update(task for task in tasks if not task.done())

    def sweep(self, tasks: list[AnyTask], is_last: bool) -> None:
        """Cancel what `asyncio.run` would have, and the round that waits for `tasks` has missed."""
        self.loop._end_orphans()
        self.drop_late_clients()
        closers = [task for task in tasks if closes_a_generator(task)]
        for task in [*closers, *self.at_start]:
            if task.done() or task in self.cancelled or has_owner(task) or is_blocking_call(task):
                continue
            awaiters = awaiters_of(task)
            # A waiter that has had no request will pass one on, or else is `uncancellable` work.
            was_missed = not self.was_reached(task) and all(map(self.was_reached, awaiters))
            # asyncio cancels the child of its own task group twice, and the child may need that.
            if was_missed or (is_last and not awaiters):
                task.cancel()
                self.cancelled.add(task)

    def drop_late_clients(self) -> None:
        """`asyncio.run` would have closed their servers first. Now `wait_closed` waits for them."""
        for transport in self.loop._connections() - self.connections_at_start:
            server = getattr(transport, "_server", None)
            if server is not None and not server.is_serving():
                transport.abort()

    def cancel(self, tasks: Iterable[AnyTask]) -> None:
        for task in tasks:
            # `cancel` would silence the error of a task that has finished.
            if not task.done() and not self.was_reached(task):
                task.cancel()
                self.cancelled.add(task)

    def was_reached(self, task: object) -> bool:
        """Whether the task has had a request since the close began."""
        if not isinstance(task, asyncio.Task):
            return False
        return task in self.cancelled or task.cancelling() > self.at_start.get(task, 0)

    def may_give_up(self, task: AnyTask) -> bool:
        """`asyncio.run` waits for no task that starts during its close, so one may never end.

        One that waits on a future of ours, but for `sock_recv`'s, was not written for it.
        """
        awaited = awaited_by(task)
        is_ours = has_owner(task) or (isinstance(awaited, Future) and type(awaited) is not Readable)
        return task not in self.at_start and not is_ours

    def run_step(self, work: Coroutine[Any, Any, None]) -> None:
        task = Task(work, loop=self.loop, name="Executor")
        task._is_hidden = True  # A cleanup may cancel all that it finds in `all_tasks()`.
        task._log_destroy_pending = False  # type: ignore[attr-defined]
        self.given_up.add(task)
        self.run_until_done([task])
        task.result()

    def run_until_done(self, tasks: list[AnyTask], seconds: float | None = None) -> bool:
        """Run the loop until the tasks are done, or for that long. Returns whether they are."""
        left = {task for task in tasks if not task.done()}
        is_late = False

        def note_end(task: AnyTask) -> None:
            left.discard(task)
            if not left:
                self.loop.stop()

        def time_out() -> None:
            nonlocal is_late
            is_late = True
            self.loop.stop()

        timer = None if seconds is None else self.loop.call_later(seconds, time_out)
        try:
            for task in left:
                task.add_done_callback(note_end)
            while left and not is_late:  # The program may stop the loop too.
                self.loop.run_forever()
        finally:
            if timer is not None:
                timer.cancel()
            for task in left:
                task.remove_done_callback(note_end)
                if (leaving := sys.exception()) and getattr(task, "_exception", None) is leaving:
                    task.exception()  # Its exit is leaving the loop, and so needs no report.
        # One more turn, in which a dropped async generator gets its closing task from a callback.
        self.loop.stop()
        self.loop.run_forever()
        return not left


def has_owner(task: AnyTask) -> bool:
    return type(task) is Task and task._owner is not None


def is_blocking_call(task: AnyTask) -> bool:
    return hasattr(getattr(task.get_coro(), "future", None), "_is_blocking_call")


def print_dump() -> None:
    from wakeloop.observe.dump import dump  # Slow to import, and seldom needed.

    heading = f"wakeloop: closing has waited {SECONDS_BEFORE_DUMP} s for a cleanup or a thread."
    print(heading, dump(), sep="\n", end="", file=sys.stderr, flush=True)

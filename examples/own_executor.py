"""A whole executor: a ready queue, a vtable whose wake fills it, and a loop that polls."""

from collections.abc import Awaitable
from dataclasses import dataclass
from queue import SimpleQueue

from state_machine import AThenB, a_then_b
from timer_future import TimerFuture

import wakeloop as wl


@dataclass(eq=False)
class Task:
    future: wl.Future[object]
    ready: "SimpleQueue[Task]"


def schedule(task: Task) -> None:
    task.ready.put(task)  # This queue is safe from any thread, as a wake must be.


# A waker's data is its task. Python counts references for us, so clone and drop have little to do.
VTABLE: wl.RawWakerVTable = wl.RawWakerVTable(
    clone=lambda task: wl.RawWaker(task, VTABLE),
    wake=schedule,
    wake_by_ref=schedule,
    drop=lambda task: None,
)


class Executor:
    def __init__(self) -> None:
        self.ready: SimpleQueue[Task] = SimpleQueue()
        self.unfinished: set[Task] = set()

    def spawn(self, awaitable: Awaitable[object]) -> None:
        task = Task(wl.into_future(awaitable), self.ready)
        self.unfinished.add(task)
        schedule(task)

    def run(self) -> None:
        while self.unfinished:
            task = self.ready.get()  # With nothing to poll, it sleeps here until a wake.
            if task in self.unfinished:  # A wake may come after its task has finished.
                waker = wl.Waker.from_raw(wl.RawWaker(task, VTABLE))
                if task.future.poll(wl.Context(waker)) is not wl.PENDING:
                    self.unfinished.remove(task)


async def report(name: str, awaitable: Awaitable[object]) -> None:
    print(f"{name} gave {await awaitable!r}")


if __name__ == "__main__":
    executor = Executor()
    executor.spawn(report("the timer", TimerFuture(0.2)))
    executor.spawn(report("the coroutine", a_then_b()))
    executor.spawn(report("the state machine", AThenB()))
    executor.run()

"""Runs one case of a job, and lets plain code such as pytest-benchmark call its batch."""

import asyncio
import contextvars
import dataclasses
import enum
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from apis import api_of
from runtimes import NATIVE, started
from trial import Batch, Figures, Trial

# Does the batch so many times, and returns how many operations that was.
Repeat = Callable[[int], int]
Measure = Callable[[Repeat], Any]

VARIABLES = [contextvars.ContextVar(f"variable_{number}") for number in range(10)]


class Kind(enum.Enum):
    NATIVE = "own API"  # wakeloop's own API, beside asyncio's way on each peer.
    LOOP = "as a loop"  # The same asyncio code on every loop.
    ALONE = "no peer"  # asyncio has no way to do the job.


@dataclasses.dataclass(frozen=True)
class Feature:
    """A job, with its small size and its large one. Each of those makes a case."""

    name: str
    kind: Kind
    job: Callable[[Trial, int], Awaitable[Figures]]
    sizes: tuple[int, int]
    covers: str  # Public names. One that starts with a dot belongs to the class before it.
    lacking: Sequence[str] = ()  # The peers that cannot do the job.
    beside: str = ""  # Another of our own ways to do the same job.
    starts_its_own_loop: bool = False

    def runs_on(self, loop: str, workers: int = 0) -> bool:
        if workers and (self.kind is Kind.LOOP or self.starts_its_own_loop):
            return False
        return loop == "wakeloop" or (self.kind is not Kind.ALONE and loop not in self.lacking)

    def run(
        self, loop: str, size: int, measure: Measure, workers: int = 0, with_variables: bool = False
    ) -> None:
        runtime = NATIVE if loop == "wakeloop" and self.kind is not Kind.LOOP else loop
        workers = workers if runtime == NATIVE else 0
        context = contextvars.Context()
        for variable in VARIABLES if with_variables else ():
            context.run(variable.set, variable.name)
        if self.starts_its_own_loop:
            context.run(finish, self.job(WithoutALoop(runtime, 0, measure=measure), size))
        else:
            context.run(self.run_on_a_loop, runtime, size, measure, workers)

    def run_on_a_loop(self, runtime: str, size: int, measure: Measure, workers: int) -> None:
        """The job waits in `Trial.time`, with its sockets open, while its batch is measured."""
        trial = Paused(runtime, 0)

        async def set_up() -> tuple[asyncio.Task[Figures], Batch]:
            job = asyncio.create_task(self.job(trial, size))
            job.add_done_callback(lambda _: trial.batches.put_nowait(None))
            return job, await trial.batches.get() or await job

        async def in_a_task(times: int) -> int:
            return await api_of(runtime).spawn(repeat(batch, times))

        async def tear_down() -> None:
            trial.measured.set()
            await job

        with started(runtime, workers) as run:
            job, batch = run(set_up())
            measure(lambda times: run(in_a_task(times)))
            run(tear_down())


@dataclasses.dataclass(frozen=True)
class Paused(Trial):
    batches: asyncio.Queue[Batch | None] = dataclasses.field(default_factory=asyncio.Queue)
    measured: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)

    async def time(self, batch: Batch) -> Figures:
        self.batches.put_nowait(batch)
        await self.measured.wait()
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithoutALoop(Trial):
    measure: Measure

    async def time(self, batch: Batch) -> Figures:
        self.measure(lambda times: finish(repeat(batch, times)))
        return {}


async def repeat(batch: Batch, times: int) -> int:
    operations = 0
    for _ in range(times):
        operations += await batch()
    return operations


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("a job that starts its own loop must not wait")

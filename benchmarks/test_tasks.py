"""Switching, spawning and timers, a few at a time and by the million."""

import gc
import statistics
import time
from functools import partial

import pytest
import task_jobs as jobs
from runtimes import EVERY_RUNTIME, LOOPS, NATIVE, running

IN_EVERY_API = {
    "switch tasks": (jobs.switch, jobs.trio_switch),
    "spawn and join": (jobs.spawn, jobs.trio_spawn),
    "sleep": (jobs.sleep, jobs.trio_sleep),
}
IN_ASYNCIO = {
    "relay through futures": jobs.relay,
    "call_soon": jobs.callbacks,
    "call_soon_threadsafe": jobs.from_a_thread,
}
CASES = [(row, runtime) for row in IN_EVERY_API for runtime in EVERY_RUNTIME]
CASES += [(row, runtime) for row in IN_ASYNCIO for runtime in LOOPS]


def api_of(runtime):
    return jobs.WAKELOOP if runtime == NATIVE else jobs.ASYNCIO


def job_for(row, runtime):
    if row in IN_ASYNCIO:
        return IN_ASYNCIO[row]
    job, on_trio = IN_EVERY_API[row]
    return on_trio if runtime == "trio" else partial(job, api_of(runtime))


@pytest.mark.parametrize(("row", "runtime"), CASES)
def test_tasks(race, row, runtime):
    race("tasks", row, runtime, job_for(row, runtime))


@pytest.mark.parametrize("runtime", LOOPS)
@pytest.mark.parametrize("count", [100_000, 1_000_000])
@pytest.mark.parametrize("kind", ["tasks", "timers"])
def test_at_once(race, kind, count, runtime):
    spawn = partial(jobs.spawn, jobs.ASYNCIO, count, count)
    gc.disable()  # Its cost grows with the heap on any loop.
    try:
        job = spawn if kind == "tasks" else partial(jobs.timers, count)
        race("scale", f"{count:,} {kind}", runtime, job, rounds=2)
    finally:
        gc.enable()


@pytest.mark.parametrize("runtime", [*LOOPS, NATIVE])
def test_lateness(benchmark, record, runtime):
    errors = []

    async def sleep_often():
        late = []
        for step in range(100):
            seconds, start = 0.001 + step / 50_000, time.monotonic()
            await api_of(runtime).sleep(seconds)
            late.append(abs(time.monotonic() - start - seconds))
        errors.append(statistics.median(late) * 1e9)

    with running(runtime) as run:
        benchmark.pedantic(run, [sleep_often], rounds=3)
    record("lateness", "sleep of 1 to 3 ms", runtime, errors)

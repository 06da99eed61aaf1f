"""Switching, spawning and timers: alone, beside idle connections, and by the million."""

import asyncio
import gc
import resource
import socket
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
    "TaskGroup child": jobs.task_groups,
    "call_soon": jobs.callbacks,
    "asyncio.timeout": jobs.timeouts,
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
def test_alone(race, row, runtime):
    race("tasks", row, runtime, job_for(row, runtime))


async def open_idle_connections():
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 10_000), hard_limit))
    loop, ends = asyncio.get_running_loop(), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(1000):
            transport, _ = await loop.create_connection(asyncio.Protocol, *listener.getsockname())
            ends += [transport, listener.accept()[0]]

    async def close():
        for end in ends:
            end.close()
        await asyncio.sleep(0.05)

    return close


@pytest.mark.parametrize(("row", "runtime"), [case for case in CASES if case[1] != "trio"])
def test_beside_idle_connections(race, row, runtime):
    race("idle", row, runtime, job_for(row, runtime), prepare=open_idle_connections)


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

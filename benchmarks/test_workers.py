"""The same coroutines on one worker and on two, beside TonIO's. Needs free-threaded Python."""

import subprocess
import sys
import sysconfig
import time

import pytest
from runtimes import installed

ROUNDS = 7


async def crunch(runtime):
    async def count(slices):
        for _ in range(slices):
            total = 0
            for number in range(4000):
                total ^= number
            await runtime.yield_now()

    for task in [runtime.spawn(count(slices)) for slices in range(20, 60)]:
        await task
    return sum(range(20, 60))


async def switch(runtime):
    async def take_turns(pause):
        for _ in range(2000):
            await pause()

    for task in [runtime.spawn(take_turns(runtime.yield_now)) for _ in range(100)]:
        await task
    return 200_000


async def fan_out(runtime, depth=5):
    children = [runtime.spawn(fan_out(runtime, depth - 1)) for _ in range(8 if depth else 0)]
    return 1 + sum([await child for child in children])


JOBS = {"compute slice": crunch, "switch tasks": switch, "spawn in a tree": fan_out}


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
@pytest.mark.parametrize("name", installed("tonio", "wakeloop"))
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("job", JOBS)
def test_workers(benchmark, record, job, threads, name):
    # TonIO sets its number of threads once for each process.
    command = [sys.executable, __file__, name, str(threads), job]
    figures = benchmark.pedantic(subprocess.check_output, [command]).split()
    row = f"{job}, {threads} thread{'s' * (threads > 1)}"
    record("workers", row, name, map(float, figures))


async def print_rounds(runtime, job):
    for _ in range(ROUNDS):
        start = time.perf_counter()
        operations = await runtime.spawn(job(runtime))
        print((time.perf_counter() - start) / operations * 1e9)


if __name__ == "__main__":
    name, threads, job = sys.argv[1:]
    if name == "tonio":
        import tonio.colored as tonio

        tonio.run(print_rounds(tonio, JOBS[job]), threads=int(threads))
    else:
        import wakeloop

        wakeloop.run(print_rounds(wakeloop, JOBS[job]), workers=int(threads))

"""The memory of a parked task, with its coroutine and its future, in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from runtimes import LOOPS

PROGRAM = """
import asyncio, resource, sys
from runtimes import running

def resident():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize()

async def wait(future):
    await future

async def main():
    loop, count = asyncio.get_running_loop(), 300_000
    tasks, before = [None] * count, resident()
    for index in range(count):
        tasks[index] = loop.create_task(wait(loop.create_future()))
        if index % 500 == 0:
            await asyncio.sleep(0)
    print((resident() - before) / count)

with running(sys.argv[1]) as run:
    run(main)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("runtime", LOOPS)
def test_parked_task(benchmark, record, runtime):
    command = [sys.executable, "-c", PROGRAM, runtime]
    size = benchmark.pedantic(subprocess.check_output, [command], {"cwd": Path(__file__).parent})
    record("memory", "bytes for each parked task", runtime, [float(size)])

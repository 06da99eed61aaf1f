"""What each way of watching a program costs while it is on."""

import asyncio

import pytest
from runtimes import WATCHED

OPERATIONS = 50_000


async def nothing():
    pass


async def yields():
    for _ in range(OPERATIONS):
        await asyncio.sleep(0)
    return OPERATIONS


async def spawns():
    for _ in range(OPERATIONS):
        await asyncio.create_task(nothing())
    return OPERATIONS


async def callbacks():
    loop = asyncio.get_running_loop()
    for _ in range(OPERATIONS):
        future = loop.create_future()
        loop.call_soon(future.set_result, None)
        await future
    return OPERATIONS


JOBS = {"yield": yields, "spawn and join": spawns, "wake from a callback": callbacks}


@pytest.mark.parametrize("runtime", WATCHED)
@pytest.mark.parametrize("row", JOBS)
def test_watching(race, row, runtime):
    race("watching", row, runtime, JOBS[row])

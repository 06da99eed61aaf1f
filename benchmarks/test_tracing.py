"""What a recording costs while it is on, for each operation. Drawing it comes afterwards."""

import asyncio
import contextlib

import pytest

import wakeloop as wl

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


@pytest.mark.parametrize("tracing", ["off", "on"])
@pytest.mark.parametrize("row", JOBS)
def test_tracing(race, row, tracing):
    with wl.trace.record() if tracing == "on" else contextlib.nullcontext():
        race("tracing", f"{row}, tracing {tracing}", "wakeloop", JOBS[row])

"""A wake from a native thread, against taking the GIL and calling `call_soon_threadsafe`.

The thread waits for each wake to be delivered, so that none can merge into another.
A round stops after a second, so compare the recorded figures and not pytest-benchmark's times.
"""

import asyncio
from pathlib import Path

import pytest
from native.building import build_extension

ROUNDS = 3
WAKES = 50_000


@pytest.fixture(scope="module")
def native_wake(tmp_path_factory):
    source = Path(__file__).with_name("native_wake.c")
    return build_extension(source, tmp_path_factory.mktemp("native_wake"))


async def keep_busy():
    while True:
        for _ in range(20_000):
            pass
        await asyncio.sleep(0)


@pytest.mark.parametrize("loop_name", ["wakeloop", "uvloop", "zuvloop"])
@pytest.mark.parametrize("load", ["idle", "busy"])
def test_native_wake(benchmark, record, native_wake, load, loop_name):
    new_event_loop = pytest.importorskip(loop_name).new_event_loop
    rounds = []

    async def receive_wakes():
        loop = asyncio.get_running_loop()
        if loop_name == "wakeloop":
            await native_wake.start_with_waker(WAKES)
        else:
            call, done = loop.call_soon_threadsafe, loop.create_future()
            await native_wake.start_with_call(WAKES, call, done)
        rounds.append(native_wake.finish())

    benchmark.group = f"native wake, {load}"
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        if load == "busy":
            runner.get_loop().create_task(keep_busy())
        benchmark.pedantic(lambda: runner.run(receive_wakes()), rounds=ROUNDS)

    assert all(wakes == deliveries > 0 for _, wakes, deliveries in rounds)
    times = [seconds / wakes * 1e9 for seconds, wakes, _ in rounds]
    record("native wake", f"{load} executor", loop_name, times)

"""A wake from a native thread, against taking the GIL and calling `call_soon_threadsafe`.

In a flood, wakes that come before a poll merge into it, while every callback is run. So read
"delivered" beside "wakes". In step, the thread waits for each delivery and nothing can merge.
The longest wake is wall time inside one call, so it includes any time the thread was preempted.
A round stops after a second, so compare the recorded rates and not pytest-benchmark's times.
"""

import asyncio
from operator import truediv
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
@pytest.mark.parametrize("pace", ["flood", "in_step"])
@pytest.mark.parametrize("load", ["idle", "busy"])
def test_native_wake(benchmark, record, native_wake, load, pace, loop_name):
    new_event_loop = pytest.importorskip(loop_name).new_event_loop
    in_step = pace == "in_step"
    rounds = []

    async def receive_wakes():
        loop = asyncio.get_running_loop()
        if loop_name == "wakeloop":
            await native_wake.start_with_waker(WAKES, in_step)
        else:
            call, done = loop.call_soon_threadsafe, loop.create_future()
            await native_wake.start_with_call(WAKES, in_step, call, done)
        rounds.append(native_wake.finish())

    benchmark.group = f"native wake, {load}, {pace}"
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        if load == "busy":
            runner.get_loop().create_task(keep_busy())
        benchmark.pedantic(lambda: runner.run(receive_wakes()), rounds=ROUNDS)

    seconds, wakes, deliveries, longest = zip(*rounds, strict=True)
    may_merge = loop_name == "wakeloop" and not in_step
    assert 0 < sum(deliveries) <= sum(wakes) if may_merge else deliveries == wakes
    row = f"{load} executor, {pace.replace('_', ' ')}"
    record("wake rate", row, loop_name, map(truediv, wakes, seconds))
    record("delivery rate", row, loop_name, map(truediv, deliveries, seconds))
    record("longest wake", row, loop_name, [each * 1e9 for each in longest])

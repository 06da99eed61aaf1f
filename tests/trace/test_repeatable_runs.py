"""`clock="virtual"` and `seed=`."""

import asyncio
import runpy
import threading
import time

import pytest
from support import ROOT, run_script

import wakeloop as wl

DAY = 86_400


def elapsed(make_awaitable):
    async def main():
        start = wl.now()
        await make_awaitable()
        assert asyncio.get_running_loop().time() == wl.now()
        return wl.now() - start

    return wl.run(main(), clock="virtual")


async def finishing_order(pause):
    order = []

    async def note(number):
        await pause()
        order.append(number)

    await asyncio.gather(*map(note, range(8)))
    return tuple(order)


@pytest.mark.usefixtures("reactor")
@pytest.mark.parametrize("sleep", [wl.sleep, asyncio.sleep])
def test_the_clock_jumps_exactly_to_each_timer(sleep):
    assert elapsed(lambda: sleep(DAY)) == DAY
    assert elapsed(lambda: asyncio.gather(*[sleep(days * DAY) for days in (3, 1, 2)])) == 3 * DAY


def test_timeouts_of_every_kind_follow_the_clock():
    async def time_out_three_times():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(DAY):
                await wl.pending()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), DAY)
        with pytest.raises(TimeoutError):
            await wl.timeout(DAY, asyncio.sleep(2 * DAY))

    assert elapsed(time_out_three_times) == 3 * DAY


def test_the_clock_stands_still_while_a_task_is_ready():
    async def spin():
        wl.spawn(wl.sleep(DAY))
        for _ in range(1000):
            await asyncio.sleep(0)

    assert elapsed(spin) == 0


@pytest.mark.parametrize("in_thread", [wl.spawn_blocking, asyncio.to_thread])
def test_a_timeout_does_not_beat_a_job_on_the_thread_pool(in_thread):
    async def main():
        async with asyncio.timeout(60):
            await in_thread(time.sleep, 0.02)
        await asyncio.sleep(1)

    assert elapsed(main) == 1


def test_a_cancelled_timer_does_not_move_the_clock():
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_later(DAY, print).cancel()
        woken = loop.create_future()
        threading.Timer(0.02, loop.call_soon_threadsafe, [woken.set_result, None]).start()
        await woken

    assert elapsed(main) == 0


@pytest.mark.parametrize(
    "pause", [wl.yield_now, lambda: asyncio.sleep(0), lambda: wl.sleep(1), lambda: asyncio.sleep(1)]
)
def test_a_seed_gives_one_order_and_other_seeds_give_others(pause):
    def orders():
        return [wl.run(finishing_order(pause), clock="virtual", seed=seed) for seed in range(10)]

    assert wl.run(finishing_order(pause), clock="virtual") == tuple(range(8))
    assert orders() == orders()
    assert len(set(orders())) > 5
    assert {tuple(sorted(order)) for order in orders()} == {tuple(range(8))}


def test_a_seed_never_reorders_callbacks():
    async def main():
        order = []
        for number in range(20):
            asyncio.get_running_loop().call_soon(order.append, number)
            wl.spawn(wl.yield_now())
        await asyncio.sleep(1)
        return order

    for seed in range(10):
        assert wl.run(main(), clock="virtual", seed=seed) == list(range(20))


def test_a_seed_replays_the_same_under_a_recording():
    async def pause():
        await wl.yield_now()
        await wl.ready(None)
        await asyncio.sleep(1)

    for seed in range(10):
        plain = wl.run(finishing_order(pause), clock="virtual", seed=seed)
        with wl.trace.record():
            assert wl.run(finishing_order(pause), clock="virtual", seed=seed) == plain


@pytest.mark.parametrize("option", [{"clock": "virtual"}, {"seed": 1}])
def test_neither_goes_with_workers(option):
    with pytest.raises(ValueError, match="workers"):
        wl.Executor(workers=2, **option)


def test_the_example_finds_its_race_and_the_same_way_in_another_process(capsys):
    path = str(ROOT / "examples" / "find_a_race.py")
    runpy.run_path(path, run_name="__main__")
    output = capsys.readouterr().out
    normal, replayed = output.split("oversells. Replayed")
    assert "the newcomer sees 0 left" in normal
    assert "leaving -1" in replayed
    assert run_script(f"import runpy; runpy.run_path({path!r}, run_name='__main__')") == output

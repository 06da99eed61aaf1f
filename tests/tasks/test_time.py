import asyncio
import inspect
import math
from datetime import timedelta

import pytest
from probes import Sleeper, fail_in_cleanup, greedy, start
from support import Gate, run_script

import wakeloop as wl


def in_virtual_time(main):
    async def timed():
        began = wl.now()
        return await main, pytest.approx(wl.now() - began)

    return wl.run(timed(), clock="virtual")


def test_a_timeout_counts_from_its_first_poll():
    async def main():
        limited = wl.timeout(timedelta(seconds=2), wl.pending())
        await wl.sleep(5)
        with pytest.raises(TimeoutError, match="after 2 s"):
            await limited

    assert in_virtual_time(main()) == (None, 7)


@pytest.mark.parametrize("seconds", [-1, 0, 60, math.inf])
def test_what_is_ready_beats_any_timeout(seconds, run):
    async def at_once():
        return "coroutine"

    async def main():
        return await wl.timeout(seconds, wl.ready("future")), await wl.timeout(seconds, at_once())

    assert run(main()) == ("future", "coroutine")


def test_timeout_error_comes_only_once_the_child_has_finished(run):
    async def main():
        child, given, nested, gate = Sleeper(), Sleeper(), Sleeper(), Gate()
        for each in (child.run(), start(given.run()), gate, wl.join(nested.run())):
            with pytest.raises(TimeoutError):
                await wl.timeout(0.005, each)
        return child.cleaned_up, given.cleaned_up, nested.cleaned_up, gate.closes

    assert run(main()) == (True, True, True, 1)


def test_what_a_child_gives_or_raises_as_it_is_cancelled_comes_out(run):
    async def partial():
        try:
            await wl.pending()
        except asyncio.CancelledError:
            return "so far"

    async def main():
        with pytest.raises(KeyError):
            await wl.timeout(0, fail_in_cleanup(KeyError()))
        return await wl.timeout(0, partial())

    assert run(main()) == "so far"


def test_a_cancellation_during_the_childs_cleanup_is_no_timeout():
    async def slow_to_stop():
        try:
            await wl.pending()
        finally:
            await wl.sleep(10)

    async def main():
        task = wl.spawn(wl.timeout(1, slow_to_stop()))
        await wl.sleep(2)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert in_virtual_time(main()) == (True, 2)


def test_a_greedy_child_cannot_hide_the_deadline(run):
    async def main():
        for child in (greedy(), wl.into_future(greedy()), wl.join(greedy(), greedy())):
            with pytest.raises(TimeoutError):
                await wl.timeout(0.002, child)

    run(main())


def test_a_chain_of_timeouts_and_tasks_of_any_length_is_cancelled():
    sleeper = Sleeper()

    async def nest(depth):
        await wl.timeout(60, wl.spawn(nest(depth - 1)) if depth else sleeper.run())

    with pytest.raises(TimeoutError):
        in_virtual_time(wl.timeout(1, nest(3000)))
    assert sleeper.cleaned_up


def test_timeouts_nested_past_the_recursion_limit_raise():
    output = run_script("""
        import logging, wakeloop as wl

        async def nest(depth=0):
            if depth % 100 == 0:  # So that the polls nest, and not the Python frames.
                await wl.yield_now()
            await wl.timeout(60, nest(depth + 1))

        logging.disable()
        try:
            wl.run(nest())
        except RecursionError:
            print("raised")
    """)
    assert output == "raised\n"


def test_a_bad_timeout_is_refused_and_the_coroutine_is_closed():
    first, second = greedy(), greedy()
    with pytest.raises(ValueError, match="NaN"):
        wl.timeout(math.nan, first)
    with pytest.raises(TypeError, match="needs seconds"):
        wl.timeout(second, 5)
    assert {inspect.getcoroutinestate(each) for each in (first, second)} == {inspect.CORO_CLOSED}


def test_stock_asyncio_is_told_that_they_need_an_executor():
    async def main():
        with pytest.raises(RuntimeError, match=r"timeout\(\) needs a wakeloop executor"):
            await wl.timeout(1, greedy())
        with pytest.raises(RuntimeError, match=r"interval\(\) needs a wakeloop executor"):
            await anext(wl.interval(1))

    asyncio.run(main())


def ticks_seen(work):
    """When each tick was due and when it came, if the reader then works for these times."""

    async def main():
        began, ticks, seen = wl.now(), wl.interval(timedelta(seconds=2)), []
        for seconds in work:
            due = await anext(ticks)
            seen.append((round(due - began, 6), round(wl.now() - began, 6)))
            await wl.sleep(seconds)
        return seen

    return in_virtual_time(main())[0]


def test_an_interval_does_not_drift_by_the_readers_work():
    assert ticks_seen([0.5, 1.5, 0]) == [(2, 2), (4, 4), (6, 6)]


def test_missed_ticks_come_at_once_and_the_rest_on_time():
    assert ticks_seen([5, 0, 0, 0]) == [(2, 2), (4, 7), (6, 7), (8, 8)]


def test_a_tick_is_never_early(run):
    async def main():
        ticks = wl.interval(0.0014)
        return all([await anext(ticks) <= wl.now() for _ in range(10)])

    assert run(main())


def test_a_cancelled_wait_does_not_use_up_a_tick():
    async def main():
        ticks = wl.interval(10)
        for _ in range(3):
            assert await wl.select(anext(ticks), wl.sleep(3)) == (1, None)
        await anext(ticks)

    assert in_virtual_time(main()) == (None, 10)


def test_readers_that_share_an_interval_get_different_ticks():
    async def main():
        ticks = wl.interval(1)
        return len(set(await wl.join(*[anext(ticks) for _ in range(3)])))

    assert in_virtual_time(main()) == (3, 3)


@pytest.mark.parametrize("period", [0, -1, timedelta(0), math.nan])
def test_a_period_must_be_above_zero(period):
    with pytest.raises(ValueError, match=r"interval\(\) needs"):
        wl.interval(period)


def test_a_skipping_interval_gives_only_the_newest_missed_tick():
    async def main():
        ticks, seen = wl.interval(1, missed="skip"), []
        for work in (3.5, 0, 2, 0):
            seen.append((await anext(ticks), wl.now()))
            await wl.sleep(work)
        return seen

    assert wl.run(main(), clock="virtual") == [(1, 1), (4, 4.5), (5, 5), (7, 7)]
    with pytest.raises(ValueError, match="'burst' or 'skip', not 'delay'"):
        wl.interval(1, missed="delay")


def test_ticks_that_are_overdue_let_other_tasks_run_and_still_win_a_select():
    async def main():
        ticks = wl.interval(1)
        await anext(ticks)
        await wl.sleep(10)
        for _ in range(3):
            other = wl.spawn(wl.ready(None))
            await anext(ticks)
            assert other.done()
        assert 0 in [(await wl.select(anext(ticks), wl.ready(None)))[0] for _ in range(2)]

    wl.run(main(), clock="virtual")

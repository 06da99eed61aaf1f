import asyncio
import os
import signal
from signal import SIGINT, SIGTERM

import pytest
from lacks import needs_signals
from probes import cancel_and_wait
from support import pass_turns

import wakeloop as wl


async def handlers():
    await wl.spawn_local(wl.ready(None))  # A worker can start before the run has set its own.
    return signal.getsignal(SIGINT), signal.getsignal(SIGTERM)


def test_signals_from_any_thread_are_received_and_the_handlers_come_back(run):
    async def main():
        before = await handlers()
        async with wl.signals(SIGINT, int(SIGTERM), SIGINT) as received:
            for number in SIGINT, SIGTERM, SIGINT:
                wl.spawn_blocking(signal.raise_signal, number)
                assert await received.recv() is number
        assert await handlers() == before
        assert [number async for number in received] == []

    run(main())
    assert signal.set_wakeup_fd(-1) == -1


def test_blocks_that_overlap_each_get_the_signal_and_may_end_in_any_order(run):
    async def main():
        before, first, second = await handlers(), wl.signals(SIGTERM), wl.signals(SIGTERM)
        one, other = await first.__aenter__(), await second.__aenter__()
        signal.raise_signal(SIGTERM)
        assert await wl.join(one.recv(), other.recv()) == (SIGTERM, SIGTERM)
        await first.__aexit__(None, None, None)
        signal.raise_signal(SIGTERM)
        assert await other.recv() is SIGTERM
        await second.__aexit__(None, None, None)
        assert await handlers() == before

    run(main())


@needs_signals
def test_a_handler_of_the_loops_comes_back():
    async def main():
        called = wl.Event()
        asyncio.get_running_loop().add_signal_handler(SIGTERM, called.set)
        async with wl.signals(SIGTERM) as received:
            signal.raise_signal(SIGTERM)
            await received.recv()
        assert not called.is_set()
        signal.raise_signal(SIGTERM)
        await called.wait()

    wl.run(main())


@pytest.mark.parametrize("turns", range(6))
def test_a_task_that_is_cancelled_at_any_moment_restores_the_handlers(run, turns):
    async def listen():
        async with wl.signals(SIGTERM) as received:
            await received.recv()

    async def main():
        before, task = await handlers(), wl.spawn(listen())
        await pass_turns(turns)
        await cancel_and_wait(task)
        assert await handlers() == before

    run(main())


@needs_signals
def test_a_signal_goes_to_whoever_had_it_when_it_was_raised():
    async def main():
        calls = []
        asyncio.get_running_loop().add_signal_handler(SIGTERM, calls.append, "the loop's")
        signal.raise_signal(SIGTERM)
        async with wl.signals(SIGTERM) as outer:
            signal.raise_signal(SIGTERM)
            async with wl.signals(SIGTERM) as inner:
                await pass_turns(5)
            signal.raise_signal(SIGTERM)
        await pass_turns(5)
        assert (calls, outer.qsize(), inner.qsize()) == (["the loop's"], 2, 0)

    wl.run(main())


@pytest.mark.skipif(not hasattr(signal, "SIGRTMIN"), reason="there are no real-time signals")
def test_a_signal_with_no_name_is_received_as_its_number(run):
    async def main():
        async with wl.signals(signal.SIGRTMIN + 1) as received:
            signal.raise_signal(signal.SIGRTMIN + 1)
            assert await received.recv() == signal.SIGRTMIN + 1

    run(main())


async def enter(*numbers):
    async with wl.signals(*numbers):
        pass


@pytest.mark.parametrize("numbers", [(), (SIGTERM, 1000), ("SIGTERM",)])
def test_what_is_no_signal_is_refused(numbers):
    with pytest.raises(ValueError, match=r"(?i)signal"):
        wl.run(enter(*numbers))


@needs_signals
def test_a_signal_that_cannot_be_caught_leaves_the_others_as_they_were(run):
    async def main():
        before = await handlers()
        with pytest.raises(RuntimeError, match="cannot be caught"):
            await enter(SIGINT, signal.SIGKILL, SIGTERM)
        assert await handlers() == before

    run(main())


def test_a_loop_on_another_thread_is_told_why_it_cannot_have_signals():
    async def main():
        await wl.spawn_blocking(wl.run, enter(SIGTERM))

    with pytest.raises(ValueError if os.name == "nt" else RuntimeError, match="main thread"):
        wl.run(main())


@needs_signals
def test_a_block_keeps_its_signal_when_a_library_removes_a_handler_for_it():
    async def main():
        loop, before = asyncio.get_running_loop(), await handlers()
        async with wl.signals(SIGTERM) as received:
            loop.add_signal_handler(SIGTERM, pytest.fail)
            assert loop.remove_signal_handler(SIGTERM)
            assert signal.getsignal(SIGTERM) != signal.SIG_DFL
            signal.raise_signal(SIGTERM)
            assert await received.recv() is SIGTERM
        assert await handlers() == before

    wl.run(main())

"""A C poll and drop as a Future: what reaches the await, and that drop runs exactly once."""

import asyncio
import gc
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from support import counting_waker, run_script, settle

import wakeloop as wl

ERROR, PENDING, READY = -1, 0, 1
CX = wl.Context(wl.Waker.noop())

on_both_loops = pytest.mark.parametrize("run", [wl.run, asyncio.run], ids=["wakeloop", "asyncio"])


class Script:
    """What the probe's future does. It keeps the newest waker, and logs each call."""

    def __init__(self, probe, *reply):
        self.probe, self.reply = probe, reply or (PENDING,)
        self.calls, self.waker = [], None
        self.during_poll = lambda: None

    def poll(self, waker):
        self.calls.append("poll")
        self.keep(self.probe.clone(waker))
        self.during_poll()
        return self.reply

    def drop(self):
        self.calls.append("drop")
        self.keep(None)

    def keep(self, waker):
        old, self.waker = self.waker, waker
        if old:
            self.probe.drop(old)


@pytest.fixture
def script(probe):
    return Script(probe)


@pytest.fixture
def future(probe, script):
    return probe.future(script)


async def waiting_on(future):
    async def wait():
        return await future

    task = asyncio.create_task(wait())
    await settle()
    return task


def test_it_is_a_future_whose_class_has_the_name_in_its_vtable(probe, future):
    assert isinstance(future, wl.Future)
    assert type(future).__name__ == "Probe"
    assert type(probe.future(Script(probe))) is type(future)


@on_both_loops
def test_a_wake_from_a_native_thread_delivers_the_result_and_drops(probe, script, future, run):
    async def main():
        task = await waiting_on(future)
        script.reply = (READY, "value")
        probe.wake(script.waker)
        return await task

    assert run(main()) == "value"
    assert script.calls == ["poll", "poll", "drop"]


@pytest.mark.parametrize("wrap", [lambda future: future, partial(wl.timeout, 3600)])
def test_a_task_is_woken_while_another_thread_holds_the_gil(probe, script, future, wrap):
    with wl.Executor() as executor:
        task = executor.spawn(wrap(future))
        assert executor.tick()
        script.reply = (READY, 7)
        probe.wake_holding_the_gil(script.waker)
        assert executor.tick()
        assert task.result() == 7


@on_both_loops
def test_cancelling_drops_it_at_once_and_never_again(probe, script, run):
    async def main():
        future = probe.future(script)
        task = await waiting_on(future)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert script.calls == ["poll", "drop"]
        future.close()

    run(main())
    gc.collect()
    assert script.calls == ["poll", "drop"]


def test_losing_a_select_drops_it(script, future):
    assert wl.run(wl.select(future, wl.yield_now())) == (1, None)
    assert script.calls == ["poll", "drop"]


def test_closing_the_executor_drops_it(script, future):
    with wl.Executor() as executor:
        executor.spawn(future)
        executor.tick()
    assert script.calls == ["poll", "drop"]


def test_a_task_cancelled_before_its_first_poll_drops_it(script, future):
    with wl.Executor() as executor:
        executor.spawn(future).cancel()
    assert script.calls == ["drop"]


def test_a_finished_future_is_not_polled_or_dropped_again(probe):
    script = Script(probe, READY, None)
    future = probe.future(script)
    assert future.poll(CX) == wl.Ready(None)
    with pytest.raises(RuntimeError, match="polled after it had finished"):
        future.poll(CX)
    future.close()
    del future
    assert script.calls == ["poll", "drop"]


@pytest.mark.parametrize("polls", [0, 2])
def test_losing_the_last_reference_drops_it(probe, script, polls):
    future = probe.future(script)
    for _ in range(polls):
        assert future.poll(CX) is wl.PENDING
    del future
    assert script.calls == ["poll"] * polls + ["drop"]


def test_a_cycle_through_its_data_is_collected_and_dropped(probe):
    script = Script(probe)
    script.future, calls = probe.future(script), script.calls
    gc.collect()
    assert calls == []
    del script
    gc.collect()
    assert calls == ["drop"]


def test_a_long_chain_of_futures_is_freed_without_overflowing_the_stack(probe):
    source = f"""
        import sys
        sys.path.insert(0, {str(Path(probe.__file__).parent)!r})
        import probe

        class Link:
            drops = 0
            def drop(self):
                Link.drops += 1

        future = None
        for _ in range(100_000):
            link = Link()
            link.inner, future = future, probe.future(link)
        del link, future
        print(Link.drops)
    """
    assert run_script(source) == "100000\n"


def test_the_result_is_neither_leaked_nor_freed_early(probe):
    value = object()
    before = sys.getrefcount(value)
    assert probe.future(Script(probe, READY, value)).poll(CX).value is value
    with pytest.raises(SystemError):
        probe.future(Script(probe, PENDING, value)).poll(CX)
    gc.collect()
    assert sys.getrefcount(value) == before


def test_a_python_waker_used_from_a_native_thread_balances_its_ledger(probe, script, future):
    waker, calls = counting_waker()
    future.poll(wl.Context(waker))
    probe.wake(script.waker)
    future.close()
    del waker
    assert calls == {"clone": 3, "wake": 1, "wake_by_ref": 1, "drop": 3}


@on_both_loops
def test_an_exception_from_poll_is_raised_at_the_await_after_the_drop(script, future, run):
    async def main():
        with pytest.raises(ZeroDivisionError):
            await future
        assert script.calls == ["poll", "drop"]

    script.during_poll = lambda: 1 / 0
    run(main())
    assert script.calls == ["poll", "drop"]


@on_both_loops
def test_keeping_no_waker_is_a_lost_wake_that_names_the_future(script, future, run):
    async def main():
        await future

    script.during_poll = lambda: script.keep(None)
    with pytest.raises(wl.LostWakeError, match="Probe returned PENDING"):
        run(main())
    assert script.calls.count("drop") == 1


@pytest.mark.parametrize("reply", [(ERROR,), (READY,), (PENDING, "result"), (2, "result")])
def test_a_poll_that_breaks_the_protocol_is_an_error_that_names_it(script, future, reply):
    script.reply = reply
    with pytest.raises(SystemError, match=f"Probe's poll returned {reply[0]} with"):
        future.poll(CX)
    assert script.calls == ["poll", "drop"]


def test_an_exception_left_by_drop_is_reported_and_the_result_still_arrives(
    script, future, monkeypatch
):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reported.append(report.exc_type))
    script.reply, script.drop = (READY, 7), lambda: 1 / 0
    assert future.poll(CX) == wl.Ready(7)
    assert reported == [ZeroDivisionError]


def test_a_vtable_with_no_poll_is_refused_and_its_data_dropped(probe, script):
    with pytest.raises(SystemError, match="a name, a poll and a drop"):
        probe.future_without_a_poll(script)
    assert script.calls == ["drop"]


def test_a_future_made_by_its_class_alone_says_that_it_is_empty(future):
    empty = type(future)()
    with pytest.raises(TypeError, match="is empty"):
        empty.poll(CX)
    empty.close()


def test_a_poll_inside_its_own_poll_is_refused(script, future):
    script.during_poll = lambda: future.poll(CX)
    with pytest.raises(RuntimeError, match="during its own poll"):
        future.poll(CX)
    assert script.calls == ["poll", "drop"]


def test_a_close_from_another_thread_drops_it_only_when_the_poll_has_returned(script, future):
    def close_from_a_thread():
        thread = threading.Thread(target=future.close)
        thread.start()
        thread.join()
        script.calls.append("closed")

    script.during_poll = close_from_a_thread
    assert future.poll(CX) is wl.PENDING
    assert script.calls == ["poll", "closed", "drop"]

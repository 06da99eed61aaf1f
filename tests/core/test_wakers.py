import gc
import sys
import threading
import weakref

import pytest
from support import Gate, counting_waker, run_script, settle

import wakeloop as wl
from wakeloop.runtime.multi_thread import live_task_cells


def nothing(data):
    pass


def waker_with(**slots):
    def clone(data):
        return wl.RawWaker(data, vtable)

    usual = {"clone": clone, "wake": nothing, "wake_by_ref": nothing, "drop": nothing}
    vtable = wl.RawWakerVTable(**usual | slots)
    return wl.Waker.from_raw(wl.RawWaker("data", vtable))


def explode(data):
    raise ZeroDivisionError(data)


@pytest.fixture
def unraisable(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    return seen


def test_each_method_calls_exactly_its_slots():
    waker, calls = counting_waker()
    waker.wake_by_ref()
    assert calls == {"wake_by_ref": 1}
    waker.wake()
    assert calls == {"wake_by_ref": 1, "clone": 1, "wake": 1}
    copy = waker.clone()
    del waker
    assert calls == {"wake_by_ref": 1, "clone": 2, "wake": 1, "drop": 1}
    del copy
    assert 1 + calls["clone"] == calls["wake"] + calls["drop"]


def test_a_waker_in_a_garbage_cycle_is_dropped_once_with_its_data_intact():
    dropped = []
    data = ["intact"]
    vtable = wl.RawWakerVTable(nothing, nothing, nothing, lambda data: dropped.append(data[0]))
    data.append(wl.Waker.from_raw(wl.RawWaker(data, vtable)))
    del data
    gc.collect()
    assert dropped == ["intact"]


def test_the_ledger_balances_when_c_code_keeps_a_python_waker():
    waker, calls = counting_waker()

    async def main():
        fired, cancelled = wl.sleep(0.001), wl.sleep(60)
        for future in (fired, cancelled):
            assert future.poll(wl.Context(waker)) is wl.PENDING
        await wl.sleep(0.002)
        cancelled.close()

    wl.run(main())
    assert calls == {"clone": 2, "wake": 1, "drop": 1}


def test_will_wake_compares_data_and_vtable():
    one, other = wl.Waker.from_fn(print), wl.Waker.from_fn(repr)
    assert one.will_wake(one.clone())
    assert one.will_wake(wl.Waker.from_raw(wl.RawWaker(one.data, one.vtable)))
    assert not one.will_wake(other)
    assert not one.will_wake(wl.Waker.noop())
    assert wl.Waker.noop().will_wake(wl.Waker.noop())


def test_a_tasks_waker_shows_slots_that_really_work():
    async def main():
        first, second = Gate(), Gate()
        tasks = [wl.spawn(first), wl.spawn(second)]
        await settle()
        waker = first.waker
        assert waker.data == waker.clone().data != second.waker.data
        assert waker.vtable is second.waker.vtable
        waker.vtable.wake_by_ref(waker.data)
        await settle()
        wl.Waker.from_raw(waker.vtable.clone(waker.data)).wake()
        await settle()
        assert (first.polls, second.polls) == (3, 1)
        with pytest.raises(TypeError):
            waker.vtable.wake(12345)
        del tasks

    wl.run(main())


@pytest.mark.parametrize("slot", ["clone", "wake", "wake_by_ref"])
def test_what_a_slot_raises_reaches_a_python_caller(slot):
    with pytest.raises(ZeroDivisionError, match="data"):
        getattr(waker_with(**{slot: explode}), slot)()


def test_what_a_slot_raises_with_no_python_caller_is_unraisable(unraisable):
    waker_with(drop=explode)
    assert wl.yield_now().poll(wl.Context(waker_with(wake_by_ref=explode))) is wl.PENDING
    assert wl.pending().poll(wl.Context(waker_with(clone=lambda data: 7))) is wl.PENDING
    assert unraisable == [ZeroDivisionError, ZeroDivisionError, TypeError]


def test_a_clone_slot_that_returns_nonsense_is_named():
    def bad_clone(data):
        return 42

    with pytest.raises(TypeError, match=r"bad_clone.*returned 42.*RawWaker"):
        waker_with(clone=bad_clone).clone()


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: wl.Waker(), "from_fn"),
        (lambda: wl.Waker.from_fn(3), "needs a function"),
        (lambda: wl.Waker.from_raw("raw"), "RawWaker"),
        (lambda: wl.RawWaker(1, None), "RawWakerVTable"),
        (lambda: wl.RawWakerVTable(print, print, None, print), "wake_by_ref slot"),
        (lambda: wl.Context(print), "Waker"),
        (lambda: wl.Waker.noop().will_wake(None), "another Waker"),
        (lambda: wl.AtomicWaker().register(None), "Waker"),
    ],
)
def test_wrong_arguments_are_refused(make, complaint):
    with pytest.raises(TypeError, match=complaint):
        make()


def test_an_atomic_waker_keeps_only_the_newest_and_wakes_it_once():
    (old, old_calls), (new, new_calls) = counting_waker(), counting_waker()
    slot = wl.AtomicWaker()
    slot.register(old)
    slot.register(new)
    slot.wake()
    slot.wake()
    assert (old_calls["wake"], new_calls["wake"]) == (0, 1)
    slot.register(old)
    assert slot.take().will_wake(old)
    assert slot.take() is None


def test_an_atomic_waker_is_shared_safely_by_threads():
    slot, woken = wl.AtomicWaker(), []

    def churn():
        for _ in range(3000):
            slot.register(wl.Waker.from_fn(lambda: woken.append(1)))
            slot.wake()

    threads = [threading.Thread(target=churn) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert 0 < len(woken) <= 12_000
    assert slot.take() is None


def test_a_waker_outlives_its_executor_and_keeps_no_result_alive():
    class Result:
        pass

    gate = Gate()
    gate.open(Result())
    result = weakref.ref(wl.run(gate))
    waker = gate.waker
    del gate
    gc.collect()
    assert result() is None
    for _ in range(3):
        waker.clone().wake()
        waker.wake_by_ref()


def test_a_finished_tasks_cell_is_freed_with_its_last_waker():
    async def main():
        gate, before = Gate(), live_task_cells()
        gate.open()
        await wl.spawn(gate)
        assert live_task_cells() == before + 1
        gate.waker = None
        assert live_task_cells() == before

    wl.run(main())


def test_a_finished_tasks_waker_cannot_reach_a_later_task():
    async def main():
        finished, later = Gate(), [Gate() for _ in range(100)]
        finished.open()
        await wl.spawn(finished)
        await wl.spawn(wl.ready(None))  # This one's cell is kept for reuse.
        tasks = [wl.spawn(gate) for gate in later]
        await settle()
        finished.waker.wake_by_ref()
        await settle()
        assert [gate.polls for gate in later] == [1] * len(tasks)

    wl.run(main())


def test_wakes_racing_an_executors_close_are_harmless():
    for _ in range(50):
        gate, closed = Gate(), threading.Event()

        def storm(gate=gate, closed=closed):
            gate.polled.wait()
            while not closed.is_set():
                gate.waker.wake()
                closed.wait(0.00001)
            gate.waker.wake()

        thread = threading.Thread(target=storm)
        thread.start()
        with wl.Executor() as executor:
            task = executor.spawn(gate)
            executor.block_on(wl.sleep(0.001))
        closed.set()
        thread.join()
        assert task.cancelled()
        assert gate.closes == 1


def test_a_chain_of_100_000_wakers_is_freed_without_overflowing_the_stack():
    source = """
        import wakeloop as wl
        waker = wl.Waker.from_fn(print)
        vtable = waker.vtable
        for _ in range(100_000):
            waker = wl.Waker.from_raw(wl.RawWaker(waker, vtable))
        del waker
        print("freed")
    """
    assert run_script(source) == "freed\n"

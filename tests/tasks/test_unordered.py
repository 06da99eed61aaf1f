import asyncio
import contextvars
import inspect
import threading
from itertools import count

import pytest
from probes import NOBODY, Sleeper, cancel_and_wait, fail, start, started
from support import Gate, settle

import wakeloop as wl
from wakeloop.core.errors import wait_for


async def collect(unordered):
    return [value async for value in unordered]


def test_results_come_as_they_finish():
    async def after(seconds):
        await wl.sleep(seconds)
        return seconds

    unordered = wl.Unordered(after(seconds) for seconds in (3, 1, 2))
    assert len(unordered) == 3
    assert wl.run(collect(unordered), clock="virtual") == [1, 2, 3]
    assert len(unordered) == 0


def test_one_wake_among_a_hundred_thousand_polls_one_child():
    class Counted(wl.Future):
        polls = 0
        outcome = wl.PENDING

        def poll(self, cx):
            Counted.polls += 1
            self.waker = cx.waker
            return self.outcome

    children = [Counted() for _ in range(100_000)]
    waiting = anext(wl.Unordered(children))
    assert waiting.poll(NOBODY) is wl.PENDING
    children[54_321].outcome = wl.Ready("this one")
    children[54_321].waker.wake()
    assert waiting.poll(NOBODY) == wl.Ready("this one")
    assert Counted.polls == 100_001


def test_a_push_wakes_the_reader_and_it_can_be_refilled(run_anywhere):
    async def main():
        gate = Gate()
        unordered = wl.Unordered([gate])
        reader = await started(anext(unordered))
        unordered.push(wl.ready("pushed"))
        assert await reader == "pushed"
        gate.open("gate")
        assert await collect(unordered) == ["gate"]
        unordered.push(asyncio.sleep(0, "again"))
        return await collect(unordered)

    assert run_anywhere(main()) == ["again"]


def test_an_error_takes_the_place_of_one_result(run_anywhere):
    async def main():
        unordered = wl.Unordered([fail(KeyError()), settle()])
        with pytest.raises(KeyError):
            await anext(unordered)
        return await collect(unordered)

    assert run_anywhere(main()) == [None]


def test_a_wait_that_loses_a_race_cancels_nothing(run):
    async def through(gate):
        return await gate

    async def main():
        gates = [Gate(), Gate()]
        unordered = wl.Unordered([gates[0], through(gates[1])])
        with pytest.raises(TimeoutError):
            await wl.timeout(0, anext(unordered))
        assert await wl.select(anext(unordered), settle()) == (1, None)
        for index, gate in enumerate(gates):
            gate.open(index)
        return sorted(await collect(unordered))

    assert run(main()) == [0, 1]


def test_cancelling_the_reader_changes_nothing(run_anywhere):
    async def main():
        gate = Gate()
        unordered = wl.Unordered([wait_for(gate)])
        await cancel_and_wait(await started(collect(unordered)))
        gate.open("kept")
        return await collect(unordered)

    assert run_anywhere(main()) == ["kept"]


def test_leaving_the_block_cancels_the_children_and_spares_given_tasks(run_anywhere):
    async def main():
        gate, sleeper, given = Gate(), Sleeper(), start(wl.pending())
        async with wl.Unordered([settle(), sleeper.run(), gate, given]) as unordered:
            await anext(unordered)
        left = sleeper.cleaned_up, gate.closes, given.done(), len(unordered)
        await cancel_and_wait(given)
        return left

    assert run_anywhere(main()) == (True, 1, False, 0)


@pytest.mark.parametrize("block_fails", [False, True])
def test_leaving_the_block_raises_one_error_and_reports_the_rest(block_fails, run, reports):
    async def main():
        async with wl.Unordered() as unordered:
            unordered.push(fail(KeyError("first")))
            unordered.push(fail(KeyError("second"), turns=1))
            await settle()
            if block_fails:
                raise KeyError("block")

    with pytest.raises(KeyError) as caught:
        run(main())
    seen = [caught.value.args[0], *[report.exc_info[1].args[0] for report in reports]]
    assert seen == ["block"] * block_fails + ["first", "second"]
    reports.clear()


def test_a_push_may_interrupt_another_as_a_signal_handler_does(run):
    def supply():
        yield wl.ready("supplied")
        unordered.push(wl.ready("pushed"))
        yield wl.ready("supplied too")

    unordered = wl.Unordered(supply(), limit=5)
    assert sorted(run(collect(unordered))) == ["pushed", "supplied", "supplied too"]


def test_a_close_may_interrupt_a_push_as_a_signal_handler_does(run):
    def supply():
        yield wl.pending()
        unordered.close()
        yield wl.pending()

    unordered = wl.Unordered(supply(), limit=5)
    assert run(collect(unordered)) == []


def test_leaving_the_loop_cancels_the_children_and_aclose_waits_for_them(run_anywhere):
    async def main():
        dropped, closed = Sleeper(), Sleeper()
        async for _ in wl.Unordered([dropped.run(), settle()]):
            break
        unordered = wl.Unordered([closed.run(), settle()])
        await anext(unordered)
        await unordered.aclose()
        return dropped.cleaned_up, closed.cleaned_up

    assert run_anywhere(main()) == (True, True)


def test_closing_it_ends_the_readers_loop(run):
    async def main():
        unordered = wl.Unordered([wl.pending()])
        reader = await started(collect(unordered))
        unordered.close()
        return await reader

    assert run(main()) == []


def test_a_second_reader_is_refused_and_the_first_goes_on(run):
    async def main():
        gate = Gate()
        unordered = wl.Unordered([gate])
        reader = await started(collect(unordered))
        with pytest.raises(RuntimeError, match="one task at a time"):
            await anext(unordered)
        gate.open(1)
        return await reader

    assert run(main()) == [1]


def test_a_lone_coroutine_is_refused_and_closed():
    coroutine = settle()
    with pytest.raises(TypeError, match="put it in a list"):
        wl.Unordered(coroutine)
    assert inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED


def test_threads_push_while_a_worker_reads(run_in_parallel):
    async def main():
        last = Gate()
        unordered = wl.Unordered([last])

        def push(first):
            for number in range(first, 1000, 2):
                unordered.push(wl.ready(number) if first else asyncio.sleep(0, number))

        reader = wl.spawn(collect(unordered))
        await wl.join(wl.spawn_blocking(push, 0), wl.spawn_blocking(push, 1))
        last.open(1000)
        return sorted(await reader)

    assert run_in_parallel(main()) == list(range(1001))


def test_a_push_starts_its_child_with_nobody_reading(run_anywhere):
    async def main():
        unordered, sleeper = wl.Unordered(), Sleeper()
        unordered.push(sleeper.run())
        await settle()
        assert sleeper.started
        await unordered.aclose()

    run_anywhere(main())


def test_one_that_is_never_read_is_warned_of():
    with pytest.warns(RuntimeWarning, match="never awaited"):
        wl.Unordered([settle()])


def test_a_future_goes_on_while_the_reader_is_busy(run_anywhere):
    async def main():
        sender, receiver = wl.channel(1)
        sender.try_send(1)
        unordered = wl.Unordered([sender.send(2), settle()])
        await anext(unordered)
        return await receiver.recv(), await receiver.recv()

    assert run_anywhere(main()) == (1, 2)


def test_a_childs_stop_async_iteration_does_not_end_it(run_anywhere):
    async def main():
        unordered = wl.Unordered([fail(StopAsyncIteration()), settle()])
        with pytest.raises(RuntimeError, match="StopAsyncIteration"):
            await collect(unordered)
        return await collect(unordered)

    assert run_anywhere(main()) == [None]


def test_aclose_reports_the_errors_that_nobody_read(run_anywhere, reports):
    async def main():
        unordered = wl.Unordered([wl.ready(None), fail(KeyError("unread"))])
        await anext(unordered)
        await settle()
        await unordered.aclose()

    run_anywhere(main())
    assert reports.pop().exc_info[1].args == ("unread",)


def test_a_limit_takes_from_an_endless_iterable_only_as_there_is_room(run_anywhere):
    async def main():
        gates = []
        unordered = wl.Unordered((gates.append(Gate()) or gates[-1] for _ in count()), limit=3)
        reader = await started(anext(unordered))
        assert len(gates) == 3
        gates[1].open("one")
        assert (await reader, len(gates)) == ("one", 4)
        await unordered.aclose()
        return len(gates), await collect(unordered)

    assert run_anywhere(main()) == (4, [])


def test_a_limit_holds_for_pushes_and_the_iterables_error_is_raised(run):
    def supply():
        yield wl.ready("supplied")
        raise KeyError

    async def main():
        sleeper, gate = Sleeper(), Gate()
        unordered = wl.Unordered([gate], limit=1)
        unordered.push(sleeper.run())
        await settle()
        assert (gate.polls, sleeper.started, len(unordered)) == (1, False, 2)
        await unordered.aclose()
        unordered = wl.Unordered(supply(), limit=1)
        assert await anext(unordered) == "supplied"
        with pytest.raises(KeyError):
            await anext(unordered)

    run(main())


@pytest.mark.parametrize("limit", [None, 1])
def test_what_a_child_pushes_as_it_is_cancelled_never_starts(run, limit):
    async def crawl():
        try:
            await wl.pending()
        finally:
            unordered.push(late.run())

    async def main():
        unordered.push(crawl())
        await settle()
        await unordered.aclose()
        unordered.push(wl.ready("afterwards"))
        return late.started, await collect(unordered)

    unordered, late = wl.Unordered(limit=limit), Sleeper()
    assert run(main()) == (False, ["afterwards"])


def test_anext_with_a_default_that_loses_cancels_nothing(run):
    async def main():
        unordered = wl.Unordered([gate := Gate()])
        with pytest.raises(TimeoutError):
            await wl.timeout(0, anext(unordered, None))
        gate.open("kept")
        return [await wl.timeout(60, anext(unordered, None)) for _ in range(2)]

    assert run(main()) == ["kept", None]


def test_a_child_that_waits_for_room_has_the_variables_of_whoever_pushed_it(run):
    user = contextvars.ContextVar("user")

    async def whose():
        return user.get()

    async def main():
        unordered = wl.Unordered(limit=1)
        for name in ("ann", "bob"):
            user.set(name)
            unordered.push(whose())
        user.set("reader")
        return await collect(unordered)

    assert run(main()) == ["ann", "bob"]


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("wrap", [wl.into_future, wl.uncancellable])
def test_close_puts_back_a_message_however_far_its_child_has_got(run_anywhere, wrap, turns):
    async def main():
        sender, receiver = wl.channel(None)
        unordered = wl.Unordered()
        unordered.push(wrap(receiver.recv()))
        await settle()
        sender.try_send("kept")
        for _ in range(turns):
            await wl.yield_now()
        unordered.close()
        await settle()
        return receiver.try_recv()

    assert run_anywhere(main()) == "kept"


def test_a_result_that_outlives_its_unordered_is_still_put_back(run):
    async def main():
        lock = wl.Lock()
        read = anext(wl.Unordered([lock.acquire()]))
        assert read.put_back(await read)
        return lock.locked()

    assert not run(main())


@pytest.mark.parametrize("was_read", [False, True])
def test_unread_results_go_back_newest_first(run, was_read):
    """Datagrams would otherwise change places, and a channel would take quadratic time."""

    class Taken(wl.Future):
        def __init__(self, number):
            self.number = number

        def poll(self, cx):
            return wl.Ready(self.number)

        def put_back(self, value):
            returned.append(value)
            return True

    async def main():
        unordered = wl.Unordered()
        for number in range(4):
            unordered.push(Taken(number))
        await settle()
        if was_read:
            await anext(unordered)
        unordered.close()

    returned = []
    run(main())
    assert returned == ([3, 2, 1] if was_read else [3, 2, 1, 0])


def test_a_push_after_the_block_is_refused_and_its_coroutine_closed(run_anywhere):
    async def main():
        async with wl.Unordered() as results:
            pass
        with pytest.raises(RuntimeError, match="has ended"):
            results.push(coroutine := settle())
        return inspect.getcoroutinestate(coroutine)

    assert run_anywhere(main()) == inspect.CORO_CLOSED


@pytest.mark.parametrize("pusher", [wl.spawn, wl.spawn_local])
@pytest.mark.parametrize("starter", [wl.spawn, wl.spawn_local])
def test_the_children_run_where_it_was_started_whoever_pushes(starter, pusher):
    async def where():
        return threading.current_thread()

    async def push(results):
        results.push(where())

    async def read():
        async with wl.Unordered() as results:
            await pusher(push(results))
            await wl.spawn_blocking(lambda: results.push(where()))
            return {await where(), *await collect(results)}

    async def main():
        return await starter(read())

    assert len(wl.run(main(), workers=1)) == 1


def test_it_can_be_closed_and_waited_for_by_hand():
    async def child():
        try:
            await wl.pending()
        finally:
            await gate

    gate, results = Gate(), wl.Unordered([child()])
    assert anext(results).poll(NOBODY) is wl.PENDING
    closing = wl.into_future(results.aclose())
    assert closing.poll(NOBODY) is wl.PENDING
    gate.open()
    assert closing.poll(NOBODY) == wl.Ready(None)


def test_a_supply_that_raises_a_cancellation_loses_no_result(run):
    def supply():
        yield wl.ready("first")
        raise asyncio.CancelledError

    async def main():
        unordered = wl.Unordered(supply(), limit=1)
        assert await anext(unordered) == "first"
        with pytest.raises(asyncio.CancelledError):
            await anext(unordered)

    run(main())

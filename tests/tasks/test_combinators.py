"""What join, select, timeout and Unordered all promise."""

import asyncio
import contextlib
import contextvars
import gc
import inspect
import threading
import weakref

import pytest
from lacks import SLOWDOWN
from probes import (
    NOBODY,
    OWNERS,
    Forgetful,
    Sleeper,
    cancel_and_wait,
    fail,
    greedy,
    recorder,
    start,
    started,
)
from support import Gate, counting_waker, run_script, settle

import wakeloop as wl

NEED_NO_EXECUTOR = {
    "join": wl.join,
    "select": wl.select,
    "Unordered": lambda child: anext(wl.Unordered([child])),
}
ALL = NEED_NO_EXECUTOR | {"timeout": lambda child: wl.timeout(60, child)}
each_combinator = pytest.mark.parametrize("wrap", ALL.values(), ids=ALL)
each_without_executor = pytest.mark.parametrize(
    "wrap", NEED_NO_EXECUTOR.values(), ids=NEED_NO_EXECUTOR
)


def bare(result):
    return result[-1] if isinstance(result, tuple) else result


@each_combinator
def test_it_does_nothing_until_it_is_polled_and_closes_what_it_never_started(wrap):
    gate, coroutine = Gate(), Sleeper().run()
    wrap(gate).close()
    wrap(coroutine).close()
    assert (gate.polls, gate.closes) == (0, 1)
    assert inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED


@each_without_executor
def test_it_can_be_polled_by_hand_and_lets_go_of_the_waker(wrap):
    gate, (waker, calls) = Gate(), counting_waker()
    future = wrap(gate)
    assert future.poll(wl.Context(waker)) is wl.PENDING
    assert calls["wake"] == 0
    gate.open(7)
    assert calls["wake"] == 1
    assert bare(future.poll(wl.Context(waker)).value) == 7
    del waker
    assert 1 + calls["clone"] == calls["wake"] + calls["drop"]
    with pytest.raises(RuntimeError, match="good for one await"):
        future.poll(NOBODY)


@each_without_executor
def test_a_coroutine_needs_no_executor_either(wrap):
    async def add_one():
        return await gate + 1

    gate, (cx, wakes) = Gate(), recorder()
    future = wrap(add_one())
    assert future.poll(cx) is wl.PENDING
    gate.open(1)
    assert wakes == ["woken"]
    assert bare(future.poll(cx).value) == 2


@each_without_executor
def test_it_waits_for_a_thread_on_any_loop(wrap, run_anywhere):
    async def main():
        return await wrap(Gate().open_from_a_thread("opened"))

    assert bare(run_anywhere(main())) == "opened"


@each_combinator
def test_it_takes_tasks_asyncio_futures_and_any_awaitable(wrap):
    class Awaitable:
        def __await__(self):
            return asyncio.sleep(0, "custom").__await__()

    async def main():
        promise = asyncio.Future()
        asyncio.get_running_loop().call_soon(promise.set_result, "stock")
        children = [promise, wl.spawn(asyncio.sleep(0, "task")), Awaitable()]
        return [bare(await wrap(child)) for child in children]

    assert wl.run(main()) == ["stock", "task", "custom"]


@each_combinator
def test_a_coroutine_has_a_task_of_its_own_for_asyncio_to_act_on(wrap):
    async def child():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await wl.pending()
        return asyncio.current_task()

    async def main():
        return bare(await wrap(child())) is not asyncio.current_task()

    assert wl.run(main(), workers=1)


@each_combinator
def test_a_child_stays_on_its_parents_side_with_variables_of_its_own(wrap, run):
    name = contextvars.ContextVar("name")

    async def child():
        assert name.get() == "parent"
        name.set("child")
        await wl.sleep(0)
        assert name.get() == "child"
        return threading.get_ident()

    async def main():
        name.set("parent")
        return bare(await wrap(child())) == threading.get_ident(), name.get()

    assert run(main()) == (True, "parent")


@each_combinator
def test_a_loop_bound_future_on_a_worker_points_to_spawn_local(wrap):
    async def through(future):
        await future

    async def main():
        for child in (asyncio.Future(), through(asyncio.Future())):
            with pytest.raises(RuntimeError, match="spawn_local"):
                await wl.spawn(wrap(child))

    wl.run(main(), workers=1)


@each_combinator
def test_a_childs_error_is_raised(wrap, run):
    async def main():
        await wrap(fail(KeyError("mine"), turns=1))

    with pytest.raises(KeyError, match="mine"):
        run(main())


@pytest.mark.parametrize("wrap", OWNERS.values(), ids=OWNERS)
@pytest.mark.parametrize("inner", OWNERS.values(), ids=OWNERS)
def test_cancelling_runs_finally_blocks_before_the_await_raises(wrap, inner, run):
    sleeper = Sleeper()

    async def middle():
        await inner(sleeper.run())

    async def waiter():
        with pytest.raises(asyncio.CancelledError, match="enough"):
            await wrap(wl.join(middle()))
        return sleeper.cleaned_up

    async def main():
        task = await started(waiter())
        task.cancel("enough")
        return await task

    assert run(main())


@pytest.mark.parametrize("wrap", [wl.join, wl.select, OWNERS["Unordered"]])
def test_cancelling_waits_for_children_on_any_loop(wrap, run_anywhere):
    async def main():
        sleeper, gate = Sleeper(), Gate()
        for child in (sleeper.run(), gate):
            task = await started(wrap(child))
            await cancel_and_wait(task)
            assert task.cancelled()
        return sleeper.cleaned_up, gate.closes

    assert run_anywhere(main()) == (True, 1)


@each_combinator
def test_the_end_of_a_run_lets_a_childs_finally_block_finish(wrap):
    sleeper = Sleeper()

    async def middle():
        await wrap(sleeper.run())

    wl.run(started(wrap(middle())))
    assert sleeper.cleaned_up


@each_combinator
def test_a_task_that_is_already_being_cancelled_starts_no_child(wrap):
    sleeper = Sleeper()

    async def main():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await wrap(sleeper.run())

    wl.run(main())
    assert not sleeper.started


@each_combinator
def test_closing_it_cancels_its_child_whose_finally_may_still_await(wrap, run):
    async def main():
        sleeper = Sleeper()
        future = wrap(sleeper.run())
        assert future.poll(NOBODY) is wl.PENDING
        await settle()
        future.close()
        await settle()
        return sleeper.cleaned_up

    assert run(main())


@each_combinator
def test_a_forgetful_child_is_named(wrap, run):
    async def awaits_one():
        await Forgetful()

    async def main():
        for child in (Forgetful(), awaits_one(), wl.select(wl.pending(), Forgetful())):
            with pytest.raises(wl.LostWakeError, match=r"^Forgetful returned PENDING"):
                await wrap(child)

    run(main())


@each_without_executor
def test_a_child_that_drops_its_waker_later_is_named(wrap, run_anywhere):
    class Fickle(Gate):
        def poll(self, cx):
            return wl.PENDING if self.polls else super().poll(cx)

    async def main():
        child = Fickle()
        task = await started(wrap(child))
        assert not task.done()
        child.waker = None
        with pytest.raises(wl.LostWakeError, match="Fickle"):
            await task
        return child.closes

    assert run_anywhere(main()) == 1


@each_combinator
def test_a_waiting_child_is_no_lost_wake_and_hides_none_afterwards(wrap, run):
    async def main():
        task, gate = await started(wrap(wl.pending())), Gate()
        gc.collect(0)
        await settle()
        assert not task.done()
        await cancel_and_wait(task)
        start(open_soon(gate))
        await wrap(gate)
        with pytest.raises(wl.LostWakeError):
            await Forgetful()

    async def open_soon(gate):
        await settle()
        gate.open()

    run(main())


@each_combinator
def test_a_greedy_child_starves_nobody(wrap, run):
    def restless(cx):
        cx.waker.wake()
        return wl.PENDING

    async def main():
        for child in (greedy(), wl.into_future(greedy()), wl.poll_fn(restless)):
            task = start(wrap(child))
            await wl.sleep(0.001)
            await cancel_and_wait(task)
            assert task.cancelled()

    run(main())


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@each_combinator
@pytest.mark.parametrize("ending", ["cancelled", "timed out", "lost", "failed"])
def test_frames_are_freed_at_once_and_with_them_their_senders(wrap, ending, run, no_collector):
    async def child(sender):
        await settle()
        if ending == "failed":
            raise KeyError
        await wl.select(wl.pending())

    async def parent(sender):
        await wrap(child(sender))

    async def main():
        sender, receiver = wl.channel()
        work = parent(sender)
        del sender
        with contextlib.suppress(KeyError, TimeoutError):
            if ending == "cancelled":
                await cancel_and_wait(await started(work))
            elif ending == "lost":
                await wl.select(work, wl.sleep(0.001))
            else:
                await wl.timeout(0.001 if ending == "timed out" else 60, work)
        await settle()
        return receiver.closed

    assert run(main())


@each_combinator
def test_it_keeps_no_result_alive(wrap, run, no_collector):
    async def make():
        return Sleeper()

    async def main():
        future = wrap(make())
        result = weakref.ref(bare(await future))
        await settle()
        return result()

    assert run(main()) is None


@pytest.mark.parametrize("call", [wl.join, wl.select, lambda *each: wl.Unordered(each)])
def test_what_cannot_be_awaited_is_refused_and_the_coroutines_are_closed(call):
    coroutines = [Sleeper().run() for _ in range(3)]
    with pytest.raises(TypeError, match="call it first"):
        call(coroutines[0], greedy, coroutines[1])
    with pytest.raises(TypeError, match="not a list"):
        call([coroutines[2]])
    assert {inspect.getcoroutinestate(each) for each in coroutines} == {inspect.CORO_CLOSED}


@pytest.mark.parametrize("wrap", [wl.join, wl.select])
def test_a_child_may_close_its_parent_but_not_poll_it(wrap):
    class Closer(Gate):
        def poll(self, cx):
            parent.close()
            return super().poll(cx)

    parent = wrap(wl.poll_fn(lambda cx: parent.poll(cx)))
    with pytest.raises(RuntimeError, match="during its own poll"):
        parent.poll(NOBODY)
    parent = wrap(child := Closer())
    assert (parent.poll(NOBODY), child.closes) == (wl.PENDING, 1)
    with pytest.raises(RuntimeError, match="or been closed"):
        parent.poll(NOBODY)


def test_a_childs_waker_outlives_its_parent():
    gate, (cx, wakes) = Gate(), recorder()
    parent = wl.select(gate)
    parent.poll(cx)
    del parent
    gate.open()
    assert wakes == []


def test_deep_nesting_raises_and_does_not_crash():
    output = run_script(f"""
        import wakeloop as wl

        def timeout(child):
            return wl.timeout(60, child)

        def unordered(child):
            return anext(wl.Unordered([child]))

        def nest(wrap):
            future = wl.ready(0)
            for _ in range({100_000 // SLOWDOWN}):
                future = wrap(future)
            return future

        assert wl.run(nest(unordered)) == 0  # Its children are tasks, which do not nest.
        for wrap in (wl.join, wl.select, timeout):
            try:
                wl.run(nest(wrap))
            except RecursionError:
                print("raised")
        nest(wl.join).close()
        nest(wl.join)
    """)
    assert output.split() == ["raised"] * 3


def test_a_wake_climbs_any_number_of_parents():
    output = run_script("""
        import wakeloop as wl

        def keep(cx):
            contexts.append(cx)
            return wl.PENDING

        contexts, parents = [wl.Context(wl.Waker.from_fn(lambda: print("woken")))], []
        for _ in range(100_000):
            parents.append(wl.join(wl.poll_fn(keep)))
            parents[-1].poll(contexts[-1])
        contexts[-1].waker.wake()
    """)
    assert output.split() == ["woken"]

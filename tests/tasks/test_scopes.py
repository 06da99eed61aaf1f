"""`current_task`, `timeout` as a scope, and `TaskGroup`."""

import asyncio
import contextlib
import gc
import inspect
import threading
import time
import unittest.mock
import weakref

import pytest
from probes import NOBODY, Sleeper, cancel_and_wait, fail, fail_in_cleanup, started
from support import Gate, settle

import wakeloop as wl


async def own_task():
    return wl.current_task()


def test_current_task_is_the_one_that_runs_and_in_a_select_the_child(run):
    async def main():
        me, task = wl.current_task(), wl.spawn(own_task())
        assert await task is task
        assert (await wl.select(own_task()))[1] not in (me, None)
        return wl.current_task() is me

    assert run(main())
    assert wl.current_task() is None
    assert wl.select(own_task()).poll(NOBODY).value[1] is not None


def test_a_task_calls_a_function_when_it_is_done(run):
    async def main():
        task, calls = wl.spawn(settle()), []
        task.call_when_done(lambda ended: calls.append(ended.done()))
        assert calls == []
        await task
        task.call_when_done(lambda _: calls.append("at once"))
        return calls

    assert run(main()) == [True, "at once"]


@pytest.mark.parametrize(("outer", "inner"), [(60, 0.001), (0.001, 60), (0, 0), (None, 0)])
def test_of_two_scopes_the_one_that_expires_raises(outer, inner, run):
    async def main():
        caught = []
        try:
            async with wl.timeout(outer):
                try:
                    async with wl.timeout(inner):
                        await wl.pending()
                except TimeoutError:
                    caught.append("inner")
        except TimeoutError:
            caught.append("outer")
        await settle()
        return caught, wl.current_task().cancelling()

    assert run(main()) == (["outer" if outer in (0, 0.001) else "inner"], 0)


def test_a_scope_lets_another_cancellation_through_and_frees_its_timer():
    async def wait():
        async with wl.timeout(60):
            await wl.pending()

    async def main():
        task = await started(wait())
        await cancel_and_wait(task)
        await wl.sleep(120)
        return task.cancelled(), task.cancelling()

    assert wl.run(main(), clock="virtual") == (True, 1)


def test_a_scope_can_be_moved_and_is_never_early():
    async def main():
        with pytest.raises(TimeoutError):
            async with wl.timeout(1) as scope:
                scope.reschedule(None)
                await wl.sleep(2)
                scope.reschedule(wl.now() + 3)
                assert (scope.when(), scope.expired()) == (5, False)
                await wl.pending()
        scope.reschedule(9)
        assert scope.when() == 5
        async with wl.timeout(1) as unexpired:
            pass
        with pytest.raises(RuntimeError, match="only inside its block"):
            unexpired.reschedule(9)
        with pytest.raises(RuntimeError, match="entered once"):
            await scope.__aenter__()
        return wl.now(), scope.expired(), await wl.timeout(None, asyncio.sleep(9, "no limit"))

    assert wl.run(main(), clock="virtual") == (5, True, "no limit")


def test_any_thread_may_move_a_deadline(run):
    def move(scope):
        for _ in range(2000):
            scope.reschedule(wl.now() + 60)

    async def main():
        with pytest.raises(TimeoutError):
            async with wl.timeout(60) as scope:
                await wl.join(wl.spawn_blocking(move, scope), wl.spawn_blocking(move, scope))
                wl.spawn_blocking(scope.reschedule, 0)
                await wl.sleep(30)
        return scope.when()

    assert run(main()) == 0


def test_a_scope_or_a_group_in_a_child_cancels_only_that_child(run):
    async def child():
        with contextlib.suppress(TimeoutError):
            async with wl.timeout(0):
                await wl.pending()
        async with wl.TaskGroup() as group:
            group.cancel()
            await wl.pending()
        return "survived"

    async def main():
        return await wl.select(Sleeper().run(), child())

    assert run(main()) == (1, "survived")


def test_scopes_that_expire_as_they_end_leave_no_cancellation_and_lose_nothing(run_in_parallel):
    async def main():
        (sender, receiver), got = wl.channel(1), []
        wl.spawn_blocking(lambda: [sender.send_blocking(number) for number in range(2000)])
        while len(got) < 2000:
            with contextlib.suppress(TimeoutError):
                async with wl.timeout(2e-5):
                    got.append(await receiver.recv())
                    sum(range(500))
            await wl.yield_now()
        return got

    assert run_in_parallel(main()) == list(range(2000))


def test_a_group_waits_for_its_children_and_theirs_and_then_takes_no_more(run):
    async def parent(group, gate):
        await settle()
        group.spawn_local(gate.open_from_a_thread("late"), "grandchild")

    async def main():
        gate, refused = Gate(), settle()
        async with wl.TaskGroup() as group:
            child = group.spawn(parent(group, gate), name="child")
        with pytest.raises(RuntimeError, match="has ended"):
            group.spawn(refused)
        return child.get_name(), gate.outcome, inspect.getcoroutinestate(refused)

    assert run(main()) == ("child", wl.Ready("late"), inspect.CORO_CLOSED)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("start", [wl.spawn, wl.spawn_local, asyncio.Task])
def test_the_first_failure_cancels_the_rest_and_all_come_out(start, workers):
    async def untidy(has_begun):
        has_begun.set()
        await fail_in_cleanup(ValueError())

    async def parent():
        has_begun = wl.Event()
        with pytest.raises(ExceptionGroup) as caught:
            async with wl.TaskGroup() as group:
                group.spawn(untidy(has_begun))
                await has_begun.wait()
                group.spawn(fail(KeyError()))
                await fail_in_cleanup(OSError())
        await settle()
        return {type(error) for error in caught.value.exceptions}, wl.current_task().cancelling()

    async def main():
        return await start(parent())

    assert wl.run(main(), workers=workers) == ({KeyError, ValueError, OSError}, 0)


@pytest.mark.parametrize("waits", [False, True])
def test_cancelling_a_group_is_quiet(waits, run):
    async def main():
        sleeper = Sleeper()
        async with wl.timeout(60), wl.TaskGroup() as group:
            group.spawn(sleeper.run())
            await settle()
            group.cancel()
            late = group.spawn(wl.pending())
            if waits:
                await wl.pending()
        await settle()
        return sleeper.cleaned_up, late.cancelled(), wl.current_task().cancelling()

    assert run(main()) == (True, True, 0)


@pytest.mark.parametrize("in_block", [False, True])
@pytest.mark.parametrize("child_fails", [False, True])
def test_a_cancellation_from_outside_is_never_lost(in_block, child_fails, run):
    sleeper = Sleeper()

    async def parent():
        with contextlib.suppress(ExceptionGroup):
            async with wl.TaskGroup() as group:
                group.spawn(sleeper.run())
                if child_fails:
                    group.spawn(fail_in_cleanup(KeyError()))
                if in_block:
                    await wl.pending()
        await wl.pending()

    async def main():
        task = await started(parent())
        await cancel_and_wait(task)
        return task.cancelled(), sleeper.cleaned_up

    assert run(main()) == (True, True)


def test_a_cancellation_outlasts_one_failing_group_after_another(run):
    async def retry():
        for child in [fail_in_cleanup(KeyError()), fail(KeyError())]:
            with contextlib.suppress(ExceptionGroup):
                async with wl.TaskGroup() as group:
                    group.spawn(child)
                    await wl.pending()
        await settle()

    async def main():
        start = asyncio.Task if type(wl.current_task()) is asyncio.Task else wl.spawn
        task = start(retry())
        await settle()
        await cancel_and_wait(task)
        return task.cancelled()

    assert run(main())


def cancel_during_a_step(work, workers):
    """Runs `work(pause)` on a worker, and cancels it from here while it is in `pause()`."""
    has_paused, is_cancelled = threading.Event(), threading.Event()

    def pause():
        has_paused.set()
        assert is_cancelled.wait(30)

    with wl.Executor(workers=workers) as executor:
        task = executor.spawn(work(pause))
        assert has_paused.wait(30)
        task.cancel()
        is_cancelled.set()
        executor.run()
    return task


async def expire_at_once():
    with contextlib.suppress(TimeoutError):
        async with wl.timeout(0) as scope:
            while not scope.expired():  # The other worker fires the timer.
                time.sleep(0)
            await wl.pending()


async def cancel_a_group():
    async with wl.TaskGroup() as group:
        group.cancel()
        await wl.pending()


@pytest.mark.parametrize("scope", [expire_at_once, cancel_a_group])
def test_a_cancellation_that_comes_just_before_a_scope_is_not_taken_for_its_own(scope):
    async def work(pause):
        pause()
        await scope()
        await settle()

    task = cancel_during_a_step(work, workers=2)
    assert (task.cancelled(), task.cancelling()) == (True, 1)


@pytest.mark.parametrize("scope", ["timeout", "group"])
def test_a_scope_whose_request_was_caught_does_not_take_back_anothers(scope):
    async def work(pause):
        async with wl.timeout(0) if scope == "timeout" else wl.TaskGroup() as entered:
            if scope == "group":
                entered.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await wl.pending()
            pause()
        await settle()

    task = cancel_during_a_step(work, workers=1)
    assert (task.cancelled(), task.cancelling()) == (True, 1)


def test_a_scope_that_expires_after_a_caught_cancellation_leaves_none_behind():
    async def work():
        async with wl.timeout(None) as scope:
            wl.current_task().cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await wl.pending()
            scope.reschedule(wl.now())
            while not scope.expired():  # The other worker fires the timer.
                time.sleep(0)
        await settle()
        return "finished"

    with wl.Executor(workers=2) as executor:
        assert executor.block_on(executor.spawn(work())) == "finished"


def test_a_cancellation_outlasts_a_failing_group_and_then_a_timeout(run):
    async def work():
        with contextlib.suppress(ExceptionGroup):
            async with wl.TaskGroup() as group:
                group.spawn(fail_in_cleanup(KeyError()))
        with contextlib.suppress(TimeoutError):
            async with wl.timeout(0):
                await wl.pending()
        await settle()

    async def main():
        task = await started(work())
        await cancel_and_wait(task)
        return task.cancelled()

    assert run(main())


def test_a_group_keeps_no_finished_task(run):
    async def main():
        async with wl.TaskGroup() as group:
            child = weakref.ref(group.spawn(wl.ready(None)))
            await settle()
            return child()

    gc.disable()
    try:
        assert run(main()) is None
    finally:
        gc.enable()


def test_a_group_on_a_worker_needs_no_running_loop():
    async def parent():
        async with wl.TaskGroup() as group:
            group.spawn(settle())
        sender.try_send("done")

    sender, receiver = wl.channel()
    with wl.Executor(workers=2) as executor:
        executor.spawn(parent())
        assert receiver.recv_blocking() == "done"


def test_groups_that_fail_as_their_blocks_end_leave_no_cancellation():
    async def parent():
        for turns in list(range(5)) * 60:
            with pytest.raises(ExceptionGroup):
                async with wl.TaskGroup() as group:
                    group.spawn(fail(KeyError()))
                    for _ in range(turns):
                        await wl.yield_now()
            await wl.yield_now()
        return wl.current_task().cancelling()

    async def main():
        return await wl.join(wl.spawn(parent()), wl.spawn_local(parent()), asyncio.Task(parent()))

    assert wl.run(main(), workers=3) == (0, 0, 0)


@pytest.mark.parametrize("timeout", [wl.timeout, asyncio.timeout])
@pytest.mark.parametrize("start", [wl.spawn, asyncio.Task])
def test_a_timeout_around_a_group_that_fails_in_cleanup_leaves_no_cancellation(timeout, start):
    async def parent():
        with pytest.raises(ExceptionGroup):
            async with timeout(1), wl.TaskGroup() as group:
                group.spawn(fail_in_cleanup(KeyError()))
        await settle()
        return wl.current_task().cancelling()

    async def main():
        return await start(parent())

    assert wl.run(main(), clock="virtual") == 0


@pytest.mark.parametrize("start", [wl.spawn, asyncio.Task])
def test_a_task_that_is_given_to_a_group_is_cancelled_with_it(start):
    async def main():
        task = start(Sleeper().run())
        async with wl.TaskGroup() as group:
            group.spawn(task)
            group.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert wl.run(main())


async def yield_inside(owner, child):
    async with owner() as children:
        (children.spawn if owner is wl.TaskGroup else children.push)(child)
        await settle()
        yield


@pytest.mark.parametrize("owner", [wl.TaskGroup, wl.Unordered])
def test_a_generator_that_another_task_closes_waits_for_its_children(owner, run):
    async def main():
        await anext(generator := yield_inside(owner, sleeper.run()))
        await wl.spawn(generator.aclose())
        return sleeper.cleaned_up

    sleeper = Sleeper()
    assert run(main())


@pytest.mark.parametrize("owner", [wl.TaskGroup, wl.Unordered])
def test_a_dropped_generator_loses_no_error_of_its_children(owner, reports):
    async def main():
        await anext(yield_inside(owner, fail_in_cleanup(KeyError("lost"))))
        await settle()

    wl.run(main())
    gc.collect()
    assert "lost" in repr(reports.pop().exc_info[1])


@pytest.mark.parametrize("owner", [wl.TaskGroup, wl.Unordered])
def test_a_coroutine_that_is_closed_leaves_its_children_to_clean_up(owner, run, reports):
    async def parent():
        async with owner() as children:
            for child in (sleeper.run(), fail_in_cleanup(KeyError())):
                (children.spawn if owner is wl.TaskGroup else children.push)(child)
            await wl.pending()

    async def main():
        future = wl.into_future(parent())
        future.poll(NOBODY)
        await settle()
        future.close()
        await settle()
        return sleeper.cleaned_up

    sleeper = Sleeper()
    assert run(main())
    assert type(reports.pop().exc_info[1]) is KeyError


@pytest.mark.parametrize("owner", [wl.TaskGroup, wl.Unordered])
def test_a_request_outlasts_the_error_of_a_block_that_another_task_entered(owner, run):
    async def numbers():
        async with owner() as children:
            add = children.spawn if owner is wl.TaskGroup else children.push
            add(fail_in_cleanup(KeyError()))
            yield
            await wl.pending()

    async def read():
        await wl.timeout(60, anext(generator := numbers()))
        with contextlib.suppress(KeyError, ExceptionGroup):
            await anext(generator)
        await settle()

    async def main():
        await cancel_and_wait(task := await started(read()))
        return task.cancelled()

    assert run(main())


def test_a_failure_is_raised_once_however_many_tasks_awaited_its_child(run):
    async def raises():
        await settle()
        raise error

    async def watch(task):
        await task

    async def main():
        with pytest.raises(ExceptionGroup) as failure:
            async with wl.TaskGroup() as group:
                child = group.spawn(raises())
                group.spawn(watch(child))
                await child
        assert failure.value.exceptions == (error,)
        with pytest.raises(LookupError):  # A report of it too would fail the test.
            await wl.join(child := wl.spawn(raises()), watch(child))

    error = LookupError()
    run(main())


def test_unittest_waits_for_a_group_that_a_test_has_entered(monkeypatch):
    async def raises():
        raise LookupError("from the child")

    class Case(unittest.IsolatedAsyncioTestCase):
        async def runTest(self):
            group = await self.enterAsyncContext(wl.TaskGroup())
            group.spawn(raises())

    monkeypatch.setattr(asyncio.events, "new_event_loop", wl.new_event_loop)
    ((_, traceback),) = Case().run().errors
    assert "from the child" in traceback


@pytest.mark.parametrize("owner", [wl.TaskGroup, wl.Unordered])
def test_a_mock_of_an_owner_can_be_entered(owner):
    async def main():
        async with stand_in:
            pass

    stand_in = unittest.mock.create_autospec(owner, instance=True)
    wl.run(main())
    stand_in.__aexit__.assert_awaited_once()

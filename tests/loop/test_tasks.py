"""Tasks and futures, beyond their order, which test_order.py compares."""

import asyncio
import contextvars
import gc
import sys
import weakref

import pytest
from sockets import turns
from support import Gate, run_script

import wakeloop as wl


async def test_a_task_has_its_name_its_context_and_room_for_attributes(loop):
    variable, context = contextvars.ContextVar("variable"), contextvars.Context()

    async def work():
        variable.set("inside")
        return asyncio.current_task()

    task = loop.create_task(work(), name="worker", context=context)
    task.label = "mine"
    assert isinstance(task, asyncio.Task) and task in asyncio.all_tasks()
    assert repr(task).startswith("<Task pending name='worker'")
    assert await task is task
    assert (context[variable], variable.get(None), task.label) == ("inside", None, "mine")
    assert task not in asyncio.all_tasks()


def test_a_stopped_loop_still_lists_its_pending_tasks(loop):
    async def start():
        return loop.create_task(asyncio.sleep(1000))

    task = loop.run_until_complete(start())
    assert asyncio.all_tasks(loop) == {task}


async def test_a_callback_between_two_tasks_has_no_current_task(loop):
    seen = []
    first = loop.create_task(asyncio.sleep(0))
    loop.call_soon(lambda: seen.append(asyncio.current_task()))
    await asyncio.gather(first, asyncio.sleep(0))
    assert seen == [None]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks are new in 3.12")
async def test_the_eager_factory_runs_the_first_step_at_once(loop):
    async def work():
        return asyncio.current_task()

    outer = asyncio.current_task()
    loop.set_task_factory(asyncio.eager_task_factory)
    task = loop.create_task(work(), name="eager")
    assert task.result() is task
    assert (task.get_name(), asyncio.current_task()) == ("eager", outer)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks are new in 3.12")
async def test_an_eager_task_may_raise_its_parents_cancellation_again(loop):
    async def work(cancellation):
        raise cancellation

    loop.set_task_factory(asyncio.eager_task_factory)
    try:
        raise asyncio.CancelledError
    except asyncio.CancelledError as cancellation:
        assert loop.create_task(work(cancellation)).cancelled()


async def test_an_exception_that_nobody_retrieves_is_reported_once(loop):
    reports = []
    loop.set_exception_handler(lambda _, details: reports.append(details["message"]))
    loop.create_future().set_exception(KeyError)
    retrieved = loop.create_future()
    retrieved.set_exception(KeyError)
    retrieved.exception()
    del retrieved
    assert reports == ["Future exception was never retrieved"]


async def test_awaiting_a_future_of_another_loop_is_an_error(loop):
    other = type(loop)()
    with pytest.raises(RuntimeError, match="attached to a different loop"):
        await other.create_future()
    other.close()


async def test_a_finished_task_lets_go_of_what_it_awaited(loop):
    awaited = loop.create_future()
    reference = weakref.ref(awaited)
    task = loop.create_task(asyncio.wait_for(awaited, None))
    loop.call_soon(awaited.set_result, 1)
    del awaited
    assert await task == 1
    assert reference() is None


async def test_the_loop_keeps_a_task_that_nobody_else_holds(our_loop):
    async def wait():
        await our_loop.create_future()

    reference = weakref.ref(our_loop.create_task(wait()))
    await turns()
    gc.collect()
    assert reference() in asyncio.all_tasks()


async def test_tasks_that_await_each_other_can_be_cancelled(our_loop):
    async def wait_for(index):
        await ring[index]

    ring = [our_loop.create_task(wait_for((index + 1) % 3)) for index in range(3)]
    await turns()
    ring[0].cancel()
    await asyncio.wait(ring)
    assert all(task.cancelled() for task in ring)


async def test_a_future_of_the_users_own_can_be_awaited_in_a_stock_task(loop):
    async def wait():
        return await Gate().open_from_a_thread("opened")

    assert await asyncio.Task(wait()) == "opened"


def test_a_future_of_the_users_own_can_be_awaited_on_uvloop():
    async def wait():
        return await Gate().open_from_a_thread("opened")

    with asyncio.Runner(loop_factory=pytest.importorskip("uvloop").new_event_loop) as runner:
        assert runner.run(wait()) == "opened"


async def directly(coroutine):
    await asyncio.create_task(coroutine)


async def in_a_group(coroutine):
    async with asyncio.TaskGroup() as group:
        group.create_task(coroutine)


async def by_wait(coroutine):
    await asyncio.wait([asyncio.create_task(coroutine)])


@pytest.mark.skipif(sys.version_info < (3, 14), reason="call graphs are new in 3.14")
@pytest.mark.parametrize("start", [directly, in_a_group, by_wait, asyncio.gather, asyncio.shield])
async def test_a_call_graph_leads_to_the_task_that_waits(loop, start):
    graphs = []

    async def child():
        graphs.append(asyncio.capture_call_graph())

    await start(child())
    assert [parent.future for parent in graphs[0].awaited_by] == [asyncio.current_task()]


def test_very_long_chains_are_cancelled_and_freed():
    output = run_script("""
        import asyncio, wakeloop

        async def follow(other):
            await other

        async def main():
            loop = asyncio.get_running_loop()
            last = nested = first = loop.create_future()
            for _ in range(100_000):
                last = loop.create_task(follow(last))
                inner, nested = nested, loop.create_future()
                nested.set_result(inner)
            await asyncio.sleep(0)
            last.cancel()
            print(first.cancelled())
            await asyncio.wait([last])

        wakeloop.run(main())
    """)
    assert output == "True\n"


async def test_many_equal_callbacks_are_removed_and_the_rest_keep_their_order(loop):
    future, seen = loop.create_future(), []
    for number in range(200_000):  # Were removing quadratic, this would not end.
        future.add_done_callback(seen.append)
        if number % 50_000 == 0:
            future.add_done_callback(lambda _, number=number: seen.append(number))
    assert future.remove_done_callback(seen.append) == 200_000
    future.set_result(None)
    await asyncio.sleep(0)
    assert seen == [0, 50_000, 100_000, 150_000]


async def test_an_unregistered_task_leaves_all_tasks(our_loop):
    task = our_loop.create_task(asyncio.sleep(0))
    assert task in asyncio.all_tasks()
    asyncio._unregister_task(task)
    assert task not in asyncio.all_tasks()
    await task


def test_all_tasks_has_each_task_at_every_moment_of_a_loops_stopping(our_loop):
    async def start():
        tasks.append(our_loop.create_task(asyncio.sleep(3600)))

    def look(frame, event, argument):
        missing.update(set(tasks) - asyncio.all_tasks(our_loop))

    tasks, missing = [], set()
    sys.setprofile(look)  # This runs wherever another thread could.
    try:
        our_loop.run_until_complete(start())
    finally:
        sys.setprofile(None)
    assert tasks
    assert not missing


async def test_a_tasks_coroutine_can_be_replaced_by_its_own_thread(our_loop):
    task = our_loop.create_task(asyncio.sleep(0, "old"))
    task._coro.close()
    task._coro = asyncio.sleep(0, "new")
    assert await task == "new"
    with pytest.raises(RuntimeError, match="only the thread"):
        await asyncio.to_thread(setattr, asyncio.current_task(), "_coro", None)


def test_an_eager_task_does_not_see_the_error_that_its_creator_is_handling():
    async def child():
        return sys.exception()

    async def start():
        return wl.Task(child(), eager_start=True).result(), sys.exception()

    async def main():
        try:
            raise KeyError
        except KeyError as error:
            assert await start() == (None, error)

    wl.run(main())

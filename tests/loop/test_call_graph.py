"""Which done-callbacks stand for a task that waits."""

import asyncio
import sys

import pytest
from sockets import turns

from wakeloop.loop.private import task_behind

needs_call_graphs = pytest.mark.skipif(sys.version_info < (3, 14), reason="they are new in 3.14")


def waiters_of(future):
    return future._asyncio_awaited_by or set()


@pytest.mark.parametrize("start", [asyncio.Task, asyncio.create_task])
async def test_a_task_waits_by_its_wakeup_and_by_no_other_method(our_loop, start):
    future = our_loop.create_future()
    task = start(asyncio.wait_for(future, None))
    await turns()
    assert waiters_of(future) == {task}
    assert task_behind(task.cancel) is None
    future.set_result(None)
    await task


async def test_a_task_is_not_awaited_by_itself(our_loop):
    task = asyncio.create_task(turns())
    task.add_done_callback(task.cancel)
    assert not waiters_of(task)
    await task


@needs_call_graphs
async def test_a_child_that_outlives_its_gather_is_not_awaited(our_loop):
    failing, outliving = our_loop.create_future(), our_loop.create_future()
    both = asyncio.gather(failing, outliving)
    assert waiters_of(outliving) == {asyncio.current_task()}
    failing.set_exception(KeyError())
    with pytest.raises(KeyError):
        await both
    assert not waiters_of(outliving)


async def test_an_expired_wait_for_awaits_its_childs_cleanup(our_loop):
    async def clean_up_slowly():
        try:
            await asyncio.Event().wait()
        finally:
            await turns()
            seen.extend(waiters_of(child))

    seen, child = [], asyncio.create_task(clean_up_slowly())
    await turns()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(child, 0)
    assert seen == [asyncio.current_task()]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="as_completed knows its task from 3.15")
async def test_as_completed_awaits_each_future(our_loop):
    future = our_loop.create_future()
    completions = asyncio.as_completed([future])
    assert waiters_of(future) == {asyncio.current_task()}
    future.set_result(None)
    await next(completions)

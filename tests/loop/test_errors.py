"""An error crosses an await as it was raised: with its own frames, context and holders."""

import asyncio
import contextvars
import gc
import sys
import traceback
import weakref

import pytest

import wakeloop as wl


async def fail():
    await asyncio.sleep(0)
    try:
        raise OSError("the cause")
    except OSError:
        raise KeyError  # noqa: B904


MAKERS = {"ours": asyncio.ensure_future, "stock": asyncio.Task}


@pytest.mark.parametrize("inner", MAKERS)
@pytest.mark.parametrize("outer", MAKERS)
@pytest.mark.parametrize("is_done", [False, True])
def test_an_awaited_error_keeps_its_context_and_gains_no_frame(our_loop, inner, outer, is_done):
    async def catch():
        task = MAKERS[inner](fail())
        if is_done:
            await asyncio.wait([task])
        try:
            await task
        except KeyError as error:
            return error

    async def main():
        return await MAKERS[outer](catch())

    try:
        raise ImportError("handled by the loop's caller")
    except ImportError:
        error = our_loop.run_until_complete(main())
    assert [frame.name for frame in traceback.extract_tb(error.__traceback__)] == ["catch", "fail"]
    # A finished stock task raises its error itself, and so replaces the context.
    if inner == "ours" or (outer == "ours" and not is_done):
        assert isinstance(error.__context__, OSError)


@pytest.mark.parametrize("wait", [None, wl.pending, wl.yield_now])
async def test_a_cancellation_has_only_the_programs_frames_and_no_stray_holder(our_loop, wait):
    async def cancelled():
        asyncio.current_task().cancel()
        try:
            await (wait or our_loop.create_future)()
        except asyncio.CancelledError as error:
            names = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
            return names, [holder for holder in gc.get_referrers(error) if type(holder) is tuple]

    assert await our_loop.create_task(cancelled()) == (["cancelled"], [])


@pytest.mark.parametrize("value", [5, (1, 2), ()])
async def test_stop_iteration_has_the_result_as_its_argument(loop, value):
    future = loop.create_future()
    future.set_result(value)
    with pytest.raises(StopIteration) as stop:
        next(future.__await__())
    assert (stop.value.args, stop.value.value) == ((value,), value)


async def test_no_task_is_current_while_a_finished_one_is_freed(loop):
    current = []

    class Result:
        def __del__(self):
            current.append(asyncio.current_task())

    async def give():
        return Result()

    async def lose():
        raise ValueError

    loop.set_debug(False)
    loop.set_exception_handler(lambda *_: current.append(asyncio.current_task()))
    loop.create_task(give())
    loop.create_task(lose())
    await loop.create_task(asyncio.sleep(0))
    assert current == [None, None]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="get_context is new in 3.12")
async def test_a_weakly_held_context_goes_to_no_other_task(loop):
    async def look():
        return weakref.ref(asyncio.current_task().get_context())

    async def is_mine():
        return reference() is asyncio.current_task().get_context()

    empty = contextvars.Context()  # Only empty ones are recycled.
    reference = await empty.run(loop.create_task, look())
    assert not await empty.run(loop.create_task, is_mine())
    assert reference() is None

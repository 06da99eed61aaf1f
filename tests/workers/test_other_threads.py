"""What a thread may do to a task or an executor that another thread is running."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run_script

import wakeloop as wl

PATIENCE = 30


def test_a_cancel_that_begins_just_before_the_loop_starts_is_not_lost():
    asked, stepped = threading.Event(), threading.Event()

    class SlowToRefuse(asyncio.Future):
        def cancel(self, msg=None):
            asked.set()
            stepped.wait(0.1)  # In vain, unless the loop runs in the middle of this call.
            return False

    async def wait_twice(futures):
        futures.append(SlowToRefuse())
        await futures[0]
        await asyncio.Future()

    with wl.Executor() as executor, ThreadPoolExecutor(1) as other:
        task = executor.spawn(wait_twice(futures := []))
        executor.tick()
        cancelling = other.submit(task.cancel)
        assert asked.wait(PATIENCE)
        futures[0].set_result(None)
        executor.tick()
        stepped.set()
        assert cancelling.result()
        executor.tick()
        assert task.cancelled()


@pytest.mark.parametrize("look", ["repr(t)", "t.get_stack()", "t.print_stack(file=io.StringIO())"])
def test_a_task_can_be_looked_at_while_a_worker_steps_it(look):
    run_script(
        f"""
        import io, sys, wakeloop as wl

        async def inner():
            await wl.yield_now()

        async def job():
            for _ in range(20):
                await inner()

        async def nested():
            await wl.into_future(job())

        async def main():
            for function in [job, nested] * 1000:
                t = wl.spawn(function())
                while not t.done():
                    {look}

        sys.setswitchinterval(1e-5)
        wl.run(main(), workers=2)
        """
    )


def test_a_task_that_never_yields_shows_where_it_is(capsys):
    began, seen = threading.Event(), []

    async def spin():
        began.set()
        while not seen:
            pass

    with wl.Executor(workers=1) as executor:
        task = executor.spawn(spin())
        try:
            assert began.wait(PATIENCE)
            assert task.get_stack()[-1].f_code is spin.__code__
            assert task.get_stack(limit=0) == []
            assert f"spin() running at {__file__}:" in repr(task)
            task.print_stack(file=sys.stdout)
        finally:
            seen.append(True)
    assert ", in spin\n" in capsys.readouterr().out


@pytest.mark.parametrize("workers", [0, 2])
def test_of_two_threads_that_close_at_once_one_does_it(workers):
    def close(executor, start):
        start.wait()
        try:
            executor.close()
        except RuntimeError as error:
            assert "another thread is running this executor" in str(error)

    with ThreadPoolExecutor(2) as threads:
        for _ in range(200):
            executor, start = wl.Executor(workers), threading.Barrier(2)
            task = executor.spawn(wl.pending())
            list(threads.map(close, [executor] * 2, [start] * 2))
            assert task.cancelled()


def test_closing_waits_for_a_generator_that_a_worker_is_just_dropping():
    dropping, closed, cleaned = threading.Event(), threading.Event(), []

    async def numbers():
        try:
            yield 1
        finally:
            await wl.yield_now()
            cleaned.append(True)

    async def job():
        finalizer = sys.get_asyncgen_hooks().finalizer

        def slow_finalizer(generator):
            dropping.set()
            closed.wait(0.1)  # In vain, unless closing goes on without it.
            finalizer(generator)

        sys.set_asyncgen_hooks(finalizer=slow_finalizer)
        await anext(generator := numbers())
        return generator  # The worker lets go of this once the task is done.

    async def spawn_and_forget():
        wl.spawn(job())

    with wl.Executor(workers=1) as executor:
        executor.spawn(spawn_and_forget())
        assert dropping.wait(PATIENCE)
    closed.set()
    assert cleaned == [True]


def test_a_generator_that_starts_during_the_close_is_finished():
    kept, cleaned, started = [], [], threading.Event()

    async def numbers():
        try:
            yield 1
        finally:
            await wl.yield_now()
            cleaned.append(True)

    async def late():
        kept.append(numbers())
        await anext(kept[0])
        started.set()

    def spawn_once_the_pool_is_shutting_down(loop):
        while not loop._executor_shutdown_called:
            started.wait(0.001)
        executor.spawn(late())
        started.wait(PATIENCE)

    async def main():
        loop = asyncio.get_running_loop()
        loop.run_in_executor(None, spawn_once_the_pool_is_shutting_down, loop)

    with wl.Executor(workers=2) as executor:
        executor.block_on(main())
    assert cleaned == [True]

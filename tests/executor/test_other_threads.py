"""What a thread may do to a task or an executor that another thread is running."""

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lacks import SLOWDOWN
from support import PATIENCE, run_script

import wakeloop as wl


def test_debug_mode_lets_another_thread_cancel_as_the_loop_starts():
    asked = threading.Event()

    class Slow(asyncio.Future):
        def cancel(self, msg=None):
            asked.set()
            while not self.get_loop().is_running():
                time.sleep(0)
            return super().cancel(msg)

    async def wait():
        asyncio.get_running_loop().set_debug(True)
        await Slow()

    with wl.Executor() as executor, ThreadPoolExecutor(1) as other:
        task = executor.spawn(wait())
        executor.tick()
        cancelling = other.submit(task.cancel)
        assert asked.wait(PATIENCE)
        executor.tick()
        assert cancelling.result()
        assert task.cancelled()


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


async def awaits_in_its_cleanup(cleaned):
    try:
        yield 1
    finally:
        await wl.yield_now()
        cleaned.append(True)


def test_closing_waits_for_a_generator_that_a_worker_is_just_dropping():
    dropping, closed, cleaned = threading.Event(), threading.Event(), []

    async def job():
        finalizer = sys.get_asyncgen_hooks().finalizer

        def slow_finalizer(generator):
            dropping.set()
            closed.wait(0.1)  # In vain, unless closing goes on without it.
            finalizer(generator)

        sys.set_asyncgen_hooks(finalizer=slow_finalizer)
        await anext(generator := awaits_in_its_cleanup(cleaned))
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

    async def late():
        kept.append(awaits_in_its_cleanup(cleaned))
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


@pytest.mark.parametrize("fate", ["kept.append(pipeline)", "cycle.append((cycle, pipeline))"])
def test_workers_can_finish_generators_that_close_each_other(fate):
    runs = 500 // SLOWDOWN**2
    program = f"""
        import contextlib, gc, wakeloop as wl

        kept, cleaned = [], []

        async def source():
            try:
                yield 1
            finally:
                cleaned.append(True)

        async def stage(below):
            async with contextlib.aclosing(below):
                async for item in below:
                    yield item

        async def start_pipeline():
            pipeline = source()
            for _ in range(30):
                pipeline = stage(pipeline)
            cycle = []
            {fate}
            await anext(pipeline)

        async def main():
            await wl.join(*[wl.spawn(start_pipeline()) for _ in range(3)])
            gc.collect()

        gc.freeze()
        for _ in range({runs}):
            wl.run(main(), workers=2)
        print(len(cleaned))
    """
    assert run_script(program) == f"{3 * runs}\n"


@pytest.mark.parametrize("workers", [0, 2])
def test_closing_spares_the_tasks_of_a_generators_cleanup_until_it_ends(workers):
    cleaned, forgotten, waiting = [], [], wl.Event()

    async def nap():
        await wl.sleep(0.01)

    async def numbers():
        try:
            yield 1
        finally:
            forgotten.append(wl.spawn(wl.pending()))
            await wl.join(nap(), wl.spawn_blocking(int))
            cleaned.append(True)

    async def use():
        async for _ in numbers():
            waiting.set()
            await wl.pending()

    async def main():
        wl.spawn(use())
        await waiting.wait()

    wl.run(main(), workers=workers)
    assert cleaned == [True]
    assert forgotten[0].cancelled()


def test_a_blocking_call_cannot_close_the_executor_that_would_wait_for_it():
    finished = threading.Event()

    async def close_in_a_job():
        try:
            await wl.spawn_blocking(executor.close)
        finally:
            finished.set()

    with wl.Executor(workers=1) as executor:
        task = executor.spawn(close_in_a_job())
        assert finished.wait(PATIENCE)
        with pytest.raises(RuntimeError, match="one of this executor's blocking calls"):
            executor.block_on(task)


@pytest.mark.parametrize("pause", [wl.yield_now, lambda: wl.sleep(1e-9)])
def test_a_thread_gets_the_gil_beside_a_loop_that_never_sleeps(pause):
    async def main():
        threading.Thread(target=lambda: go.wait() and answered.set()).start()
        interval, deadline = sys.getswitchinterval(), time.monotonic() + PATIENCE
        sys.setswitchinterval(100)  # The thread will never ask, so the loop has to offer.
        try:
            go.set()
            while not answered.is_set() and time.monotonic() < deadline:
                await pause()
            return answered.is_set()
        finally:
            sys.setswitchinterval(interval)

    go, answered = threading.Event(), threading.Event()
    assert wl.run(main())

"""The default thread pool keeps what programs rely on in asyncio's."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import gc
import inspect
import sys
import sysconfig
import threading
import weakref

import pytest
from lacks import needs_thread_limit
from support import PATIENCE, run_script
from thread_limit import no_new_python_thread

import wakeloop as wl

on_both_loops = pytest.mark.parametrize("run", [asyncio.run, wl.run])


def throw(error):
    raise error


async def default_pool():
    await asyncio.to_thread(int)
    return asyncio.get_running_loop()._default_executor


@on_both_loops
def test_results_errors_and_contexts_arrive(run):
    name = contextvars.ContextVar("name", default="unset")

    async def main():
        name.set("caller")
        assert await asyncio.to_thread(name.get) == "caller"
        for error in (KeyError(), SystemExit()):
            future = asyncio.get_running_loop().run_in_executor(None, throw, error)
            await asyncio.wait([future])
            assert future.exception() is error
        with pytest.raises(asyncio.InvalidStateError):
            await asyncio.to_thread(throw, concurrent.futures.InvalidStateError())

    run(main())


@pytest.mark.skipif(
    sysconfig.get_config_var("Py_GIL_DISABLED") == 1,
    reason="what a thread has made is freed only when that thread next runs",
)
def test_an_idle_thread_keeps_nothing_of_its_last_job():
    async def main():
        argument = weakref.ref(await asyncio.to_thread(lambda same: same, threading.Event()))
        async with asyncio.timeout(PATIENCE):
            while argument():
                await asyncio.sleep(0.001)

    wl.run(main())


def test_stop_iteration_is_an_error_and_not_a_hang():
    async def main():
        for start in (asyncio.to_thread, wl.spawn_blocking):
            with pytest.raises(RuntimeError, match="on a thread raised StopIteration"):
                await start(next, iter([]))

    wl.run(main())


@pytest.mark.parametrize("start", ["run_in_executor", "spawn_blocking", "submit"])
def test_it_fills_up_and_a_job_that_has_not_begun_can_be_cancelled(start):
    async def main():
        pool, ran, loop = await default_pool(), [], asyncio.get_running_loop()
        full, go_on = threading.Barrier(pool._max_workers + 1), threading.Event()
        for _ in range(pool._max_workers):
            pool.submit(lambda: (full.wait(PATIENCE), go_on.wait(timeout=PATIENCE)))
        full.wait(PATIENCE)
        starts = {
            "run_in_executor": functools.partial(loop.run_in_executor, None),
            "spawn_blocking": wl.spawn_blocking,
            "submit": lambda *call: asyncio.wrap_future(pool.submit(*call)),
        }
        cancelled, kept = starts[start](ran.append, "cancelled"), starts[start](ran.append, "kept")
        cancelled.cancel()
        await asyncio.wait([cancelled])
        go_on.set()
        await kept
        return ran, len(pool._threads) == pool._max_workers

    assert wl.run(main()) == (["kept"], True)


def test_it_is_an_executor_whose_threads_end_with_the_loop():
    async def main():
        pool = await default_pool()
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
        assert pool.submit(int, "ff", base=16).result() == 255
        return pool

    pool = wl.run(main())
    assert isinstance(pool, concurrent.futures.Executor)
    assert not any(thread.is_alive() for thread in pool._threads)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


def test_a_pool_that_the_program_sets_is_used_and_ours_ends():
    async def main():
        threads = (await default_pool())._threads
        theirs = concurrent.futures.ThreadPoolExecutor(1, "theirs")
        asyncio.get_running_loop().set_default_executor(theirs)
        gc.collect()
        for thread in threads:
            thread.join()
        for start in (asyncio.to_thread, wl.spawn_blocking):
            assert (await start(threading.current_thread)).name.startswith("theirs")
        go_on = threading.Event()
        theirs.submit(go_on.wait, PATIENCE)
        never_run = wl.spawn_blocking(int)
        theirs.shutdown(wait=False, cancel_futures=True)
        go_on.set()
        await asyncio.wait([never_run])
        return never_run.cancelled()

    assert wl.run(main())


@pytest.mark.parametrize("was_used", [False, True])
def test_a_library_that_patches_the_standard_pool_still_sees_the_jobs(monkeypatch, was_used):
    original, seen = concurrent.futures.ThreadPoolExecutor.submit, []

    @functools.wraps(original)
    def submit(pool, function):
        seen.append(function)
        return original(pool, function)

    async def main():
        threads = (await default_pool())._threads if was_used else ()
        monkeypatch.setattr(concurrent.futures.ThreadPoolExecutor, "submit", submit)
        await asyncio.get_running_loop().run_in_executor(None, int)
        return threads

    assert not any(thread.is_alive() for thread in wl.run(main()))
    assert seen == [int]


def test_python_finishes_the_jobs_of_an_unclosed_loop_before_its_exit_handlers():
    output = run_script("""
        import atexit, threading, wakeloop

        def job():
            threading.main_thread().join(0.2)
            print("job")

        loop = wakeloop.new_event_loop()
        loop.run_in_executor(None, job)
        atexit.register(print, "exit handler")
    """)
    assert output.splitlines() == ["job", "exit handler"]


def test_a_loop_that_outlives_the_main_thread_keeps_its_pool():
    output = run_script("""
        import asyncio, threading, wakeloop

        async def serve():
            await asyncio.to_thread(started.set)
            threading.main_thread().join()
            print(sum([await asyncio.to_thread(abs, -1) for _ in range(50)]))

        started, loop = threading.Event(), wakeloop.new_event_loop()
        threading.Thread(target=loop.run_until_complete, args=[serve()]).start()
        started.wait()
    """)
    assert output == "50\n"


def test_a_loop_on_a_daemon_thread_finishes_its_jobs_but_cannot_keep_python_alive():
    output = run_script("""
        import asyncio, contextlib, threading, time, wakeloop

        def last_job():
            started.set()
            threading.main_thread().join()
            time.sleep(0.05)
            print("finished")

        async def keep_busy():
            with contextlib.suppress(RuntimeError):
                while True:
                    await asyncio.to_thread(time.sleep, 0.001)

        async def serve():
            await asyncio.gather(keep_busy(), keep_busy(), asyncio.to_thread(last_job))

        started = threading.Event()
        threading.Thread(target=wakeloop.run, args=[serve()], daemon=True).start()
        started.wait()
    """)
    assert output == "finished\n"


async def test_a_thread_keeps_nothing_of_its_starters_context(our_loop):
    user = contextvars.ContextVar("user", default=None)
    user.set("first")
    assert await our_loop.run_in_executor(None, user.get) is None


@needs_thread_limit
async def test_at_the_limit_on_threads_a_job_fails_only_if_the_pool_has_none(our_loop):
    go_on = threading.Event()
    with no_new_python_thread(), pytest.raises(RuntimeError, match="start new thread"):
        our_loop.run_in_executor(None, int)
    first = our_loop.run_in_executor(None, go_on.wait, PATIENCE)
    with no_new_python_thread():
        second = our_loop.run_in_executor(None, abs, -1)
    go_on.set()
    assert await asyncio.gather(first, second) == [True, 1]
    assert len(our_loop._pool_threads) == 1


@needs_thread_limit
@pytest.mark.parametrize("pool", [None, concurrent.futures.ThreadPoolExecutor])
def test_closing_needs_no_new_thread(pool):
    async def main():
        if pool:
            asyncio.get_running_loop().set_default_executor(pool())
        await asyncio.to_thread(int)
        limit.enter_context(no_new_python_thread())
        return "result"

    with contextlib.ExitStack() as limit:
        assert wl.run(main()) == "result"


async def test_shutting_down_waits_for_a_job_but_not_past_its_timeout(our_loop):
    go_on = threading.Event()
    job = our_loop.run_in_executor(None, go_on.wait, PATIENCE)
    with pytest.warns(RuntimeWarning, match="within 0.01 seconds"):
        await our_loop.shutdown_default_executor(0.01)
    our_loop.call_later(0.01, go_on.set)
    await our_loop.shutdown_default_executor()
    assert job.result()


class Service:
    async def fetch(self):
        pass

    def load(self):
        return 7


def async_functions():
    yield from (Service.fetch, Service().fetch, functools.partial(Service().fetch))
    if sys.version_info >= (3, 12):
        yield inspect.markcoroutinefunction(lambda: Service().fetch())


@pytest.mark.parametrize("function", list(async_functions()))
async def test_spawn_blocking_refuses_what_would_give_a_coroutine(our_loop, function):
    with pytest.raises(TypeError, match="a coroutine goes to spawn"):
        wl.spawn_blocking(function)
    assert await wl.spawn_blocking(Service().load) == 7


def test_a_close_ends_though_an_interrupt_has_left_the_pools_lock_held():
    async def main():
        await wl.spawn_blocking(int)
        asyncio.get_running_loop()._default_executor._work_queue.lock.acquire()
        return threading.active_count()

    assert wl.run(main()) > threading.active_count()

import asyncio
import contextlib
import contextvars
import gc
import random
import threading
import time

import pytest
from support import PATIENCE, Gate

import wakeloop as wl


def on_workers(coroutine, workers=2):
    async def main():
        return await wl.spawn(coroutine)

    return wl.run(main(), workers=workers)


async def thread_id():
    return threading.get_ident()


def test_tasks_run_on_every_worker_at_once_and_never_on_the_loop():
    barrier = threading.Barrier(4, timeout=PATIENCE)

    async def meet():
        barrier.wait()
        return threading.get_ident()

    async def fan_out():
        return {await task for task in [wl.spawn(meet()) for _ in range(4)]}

    threads = on_workers(fan_out(), workers=4)
    assert len(threads - {threading.get_ident()}) == 4


def test_local_tasks_and_asyncios_own_stay_on_the_loops_thread():
    async def from_a_worker():
        return await wl.spawn_local(asyncio.sleep(0.001, "slept")), await wl.spawn_local(
            thread_id()
        )

    async def main():
        return await asyncio.create_task(thread_id()), await wl.spawn(from_a_worker())

    here = threading.get_ident()
    assert wl.run(main(), workers=2) == (here, ("slept", here))


def test_workers_serve_timers_and_sockets_outside_block_on(reactor):
    done = threading.Event()

    async def talk():
        with await wl.net.TcpListener.bind("127.0.0.1", 0) as listener:
            accepting = wl.spawn(listener.accept())
            await wl.sleep(0.005)
            client = await wl.net.TcpStream.connect(*listener.local_address)
            with client, (await accepting)[0] as server:
                reading = wl.spawn(server.read_exact(2))
                await wl.sleep(0.005)
                await client.write_all(b"hi")
                heard = await reading
        done.set()
        return heard

    with wl.Executor(workers=2) as executor:
        task = executor.spawn(talk())
        assert done.wait(PATIENCE)
        assert executor.block_on(task) == b"hi"


@pytest.mark.parametrize("others_are_busy", [False, True])
def test_a_blocked_worker_strands_neither_its_tasks_nor_timers(reactor, others_are_busy):
    async def spin():
        while True:
            await wl.yield_now()

    async def rescue(rescued):
        await wl.sleep(0.002)
        rescued.set()

    async def block():
        for _ in range(10):
            await wl.sleep(0.001)  # So that this worker may be the one that served the timer.
            rescued = threading.Event()
            wl.spawn(rescue(rescued))
            assert rescued.wait(PATIENCE)

    async def main():
        for _ in range(4 * others_are_busy):
            wl.spawn(spin())
        await wl.spawn(block())

    wl.run(main(), workers=2)


def test_an_earlier_timer_cuts_short_the_sleep_of_the_worker_that_serves_them(reactor):
    async def main():
        wl.spawn(wl.sleep(3600))
        for _ in range(20):
            await wl.sleep(0.001)
        return "woke"

    assert on_workers(main()) == "woke"


def test_a_task_takes_its_context_from_thread_to_thread():
    name = contextvars.ContextVar("name")

    async def travel(value):
        name.set(value)
        threads = set()
        for _ in range(30):
            await wl.sleep(0.0001)
            time.sleep(0.0001)
            assert name.get() == value
            threads.add(threading.get_ident())
        return len(threads)

    async def main():
        return [await task for task in [wl.spawn(travel(value)) for value in range(16)]]

    assert max(wl.run(main(), workers=3)) > 1


def test_a_lost_wake_is_raised_on_a_worker():
    with pytest.raises(wl.LostWakeError):
        on_workers(wl.poll_fn(lambda cx: wl.PENDING))


def test_what_needs_the_loop_is_refused_on_a_worker():
    async def misplaced(promise):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.current_task()
        with pytest.raises(RuntimeError, match="spawn_local"):
            await promise
        with pytest.raises(RuntimeError, match="spawn_local"):
            await wl.into_future(promise)
        with pytest.raises(RuntimeError, match="use await"):
            wl.run(wl.ready(1))

    async def main():
        loop = asyncio.get_running_loop()
        for promise in (loop.create_future(), asyncio.Future()):
            await wl.spawn(misplaced(promise))
            loop.call_soon(promise.set_result, "still usable")
            assert await promise == "still usable"

    wl.run(main(), workers=1)


@pytest.mark.parametrize("run", [wl.run, asyncio.run])
def test_a_handle_is_awaited_and_cancelled_from_another_loop(run):
    async def main(finishing, waiting):
        async with asyncio.timeout(PATIENCE):
            value = await finishing
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.005):
                await waiting
        return value, waiting.cancelled()

    with wl.Executor(workers=1) as executor:
        tasks = executor.spawn(Gate().open_from_a_thread(7)), executor.spawn(wl.pending())
        assert run(main(*tasks)) == (7, True)


def test_an_executor_can_be_made_and_closed_inside_an_asyncio_program():
    async def main():
        with wl.Executor(workers=2) as executor:
            left_over = executor.spawn(wl.pending())
            thread = await executor.spawn(thread_id())
        return left_over.cancelled(), thread == threading.get_ident()

    assert asyncio.run(main()) == (True, False)


def test_an_executor_that_is_dropped_ends_its_threads():
    before = set(threading.enumerate())
    executor = wl.Executor(workers=2)
    threads = set(threading.enumerate()) - before
    with pytest.warns(ResourceWarning):
        del executor
        while threads:
            threads.pop().join()
        gc.collect()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_spawn_that_races_close_is_refused_or_seen_to_its_end(workers):
    tasks, spawning = [], threading.Event()

    def keep_spawning():
        with contextlib.suppress(RuntimeError):
            for _ in range(300):
                tasks.append(executor.spawn(wl.pending()))
                spawning.set()
                time.sleep(0.0001)

    for _ in range(10):
        with wl.Executor(workers) as executor:
            spawning.clear()
            thread = threading.Thread(target=keep_spawning)
            thread.start()
            spawning.wait()
        thread.join()
    assert all(task.cancelled() for task in tasks)


def test_handles_work_with_asyncios_functions():
    async def main():
        tasks = [wl.spawn(wl.sleep(0.001)), wl.spawn(wl.ready(2))]
        await asyncio.wait(tasks)
        return await asyncio.gather(*tasks, asyncio.wait_for(wl.spawn(wl.ready(3)), PATIENCE))

    assert wl.run(main(), workers=2) == [None, 2, 3]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("spawn_child", [wl.spawn, wl.spawn_local])
def test_cancelling_a_parent_waits_for_the_child_that_it_awaits(workers, spawn_child):
    seen, gate, parent_waits = [], Gate(), Gate()

    async def child():
        try:
            await gate
        finally:
            await wl.sleep(0.005)
            seen.append("child")

    async def parent():
        try:
            task = spawn_child(child())
            parent_waits.open()
            await task
        finally:
            seen.append("parent")

    async def main():
        task = wl.spawn(parent())
        await parent_waits
        await wl.spawn_blocking(gate.polled.wait)
        task.cancel()
        await asyncio.wait([task])

    wl.run(main(), workers=workers)
    assert seen == ["child", "parent"]


@pytest.mark.parametrize("spawn_parent", [wl.spawn, wl.spawn_local, asyncio.Task])
def test_a_cancellation_that_the_child_finishes_without_seeing_goes_to_its_parent(spawn_parent):
    parent_waits, cancelled, children = threading.Event(), threading.Event(), []

    async def last_step():
        assert cancelled.wait(PATIENCE)
        return "kept in the handle"

    async def parent():
        children.append(wl.spawn(last_step()))
        parent_waits.set()
        await children[0]
        await wl.pending()

    async def main():
        task = spawn_parent(parent())
        await wl.spawn_blocking(parent_waits.wait)
        await wl.sleep(0.005)
        task.cancel()
        cancelled.set()
        await asyncio.wait([task, *children])
        return task.cancelled(), children[0].result()

    assert wl.run(main(), workers=2) == (True, "kept in the handle")


def test_tasks_that_await_themselves_or_each_other_do_not_hang_the_close():
    tasks, all_spawned, waiting = [], wl.Event(), []

    async def wait_for(index):
        await all_spawned.wait()
        waiting.append(index)
        await tasks[index]

    async def main():
        tasks.extend(wl.spawn(wait_for(index)) for index in (0, 2, 3, 1))
        all_spawned.set()
        with pytest.raises(RuntimeError, match="cannot await on itself"):
            await tasks[0]
        while len(waiting) < 4:
            await wl.sleep(0.001)

    wl.run(main(), workers=2)
    assert all(task.cancelled() for task in tasks[1:])


def test_a_waker_that_raises_costs_a_tasks_other_waiters_nothing(monkeypatch):
    unraisable, gate = [], Gate()
    monkeypatch.setattr("sys.unraisablehook", lambda report: unraisable.append(report.exc_type))

    async def main():
        task = wl.spawn(gate)
        by_hand = wl.into_future(task)
        assert by_hand.poll(wl.Context(wl.Waker.from_fn(lambda: 1 / 0))) is wl.PENDING
        asyncio.get_running_loop().call_soon(gate.open, "heard")
        return await task

    assert wl.run(main(), workers=1) == "heard"
    assert unraisable == [ZeroDivisionError]


def test_waiters_that_give_up_on_a_task_leave_the_others_waiting():
    async def main():
        gate, cx = Gate(), wl.Context(wl.Waker.noop())
        task = wl.spawn(gate)
        patient = wl.spawn(task)
        quitters = [wl.into_future(task) for _ in range(50_000)]
        for quitter in quitters:
            quitter.poll(cx)
        for quitter in quitters:
            quitter.close()
        gate.open("worth the wait")
        return await patient

    assert wl.run(main(), workers=1) == "worth the wait"


def test_run_returns_only_when_every_task_has_its_result():
    async def relay(left, tasks):
        if left:
            spawn = wl.spawn if left % 3 else wl.spawn_local
            tasks.append(spawn(relay(left - 1, tasks)))

    with wl.Executor(workers=3) as executor:
        for _ in range(200):
            tasks = []
            tasks.append(executor.spawn(relay(10, tasks)))
            executor.run()
            assert [task.result() for task in tasks] == [None] * 11


def test_an_error_in_main_runs_every_finally_and_joins_every_thread():
    started, cleaned, threads = [], [], threading.active_count()

    async def waiter(index):
        try:
            started.append(index)
            await wl.pending()
        finally:
            await wl.sleep(0.001)
            cleaned.append(index)

    async def main():
        for index in range(100):
            wl.spawn(waiter(index))
        while len(started) < 100:
            await wl.sleep(0.001)
        raise KeyError("main failed")

    with pytest.raises(KeyError):
        wl.run(main(), workers=3)
    assert sorted(cleaned) == list(range(100))
    assert threading.active_count() == threads


@pytest.mark.parametrize("seed", range(4))
def test_random_trees_of_tasks_on_more_workers_than_cores(seed):
    """No task is polled by two threads at once, and each one that starts also ends."""
    started, ended = [], []

    class Exclusive(wl.Future):
        def __init__(self):
            self.lock, self.polls = threading.Lock(), 0

        def poll(self, cx):
            assert self.lock.acquire(blocking=False)
            cx.waker.wake()
            self.polls += 1
            self.lock.release()
            return wl.Ready(None) if self.polls == 3 else wl.PENDING

    async def node(rng, depth):
        started.append(None)
        try:
            children = [
                rng.choice([wl.spawn] * 5 + [wl.spawn_local])(
                    node(random.Random(rng.random()), depth - 1)
                )
                for _ in range(4 if depth else 0)
            ]
            await rng.choice([wl.yield_now, Exclusive, lambda: wl.sleep(rng.random() / 1000)])()
            for child in children:
                if rng.random() < 0.1:
                    child.cancel()
                else:
                    await child
        finally:
            ended.append(None)

    on_workers(node(random.Random(seed), 6), workers=8)
    assert len(started) == len(ended) > 500


async def wrap_the_error():
    try:
        asyncio.get_running_loop()
    except RuntimeError as error:
        raise ConnectionError from error


async def sleep_in_anyio():
    await pytest.importorskip("anyio").sleep(1)


@pytest.mark.parametrize("work", [lambda: asyncio.Queue().get(), wrap_the_error, sleep_in_anyio])
def test_asyncio_code_on_a_worker_is_told_of_spawn_local(work):
    if work is sleep_in_anyio:
        pytest.importorskip("anyio")
    with wl.Executor(workers=1) as executor, pytest.raises(Exception) as caught:
        executor.block_on(executor.spawn(wl.join(work())))
    assert "spawn_local" in f"{caught.value} {caught.value.__cause__}"

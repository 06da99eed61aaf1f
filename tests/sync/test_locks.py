import asyncio
import threading

import pytest
from probes import NOBODY, cancel_and_wait, recorder, start, started
from support import settle

import wakeloop as wl


def test_a_lock_goes_to_waiters_in_order_and_a_latecomer_cannot_barge(run_anywhere):
    lock, order = wl.Lock(), []

    async def visit(name):
        async with lock:
            order.append(name)
            await wl.yield_now()

    async def main():
        async with lock:
            assert lock.locked()
            visitors = [await started(visit(number)) for number in range(3)]
        await visit("late")
        await wl.join(*visitors)

    run_anywhere(main())
    assert (order, lock.locked()) == ([0, 1, 2, "late"], False)


def test_a_waiter_cancelled_as_its_turn_comes_passes_it_on(run_anywhere):
    async def main():
        lock = wl.Lock()
        await lock.acquire()
        first, second = [await started(lock.acquire()) for _ in range(2)]
        lock.release()
        await cancel_and_wait(first)
        return first.cancelled(), await second

    assert run_anywhere(main()) == (True, True)


def test_closing_a_coroutine_releases_the_lock_that_it_holds():
    async def hold():
        async with lock:
            await wl.pending()

    lock = wl.Lock()
    holder = wl.into_future(hold())
    assert holder.poll(NOBODY) is wl.PENDING and lock.locked()
    holder.close()
    assert not lock.locked()


def test_a_release_without_an_acquire_is_an_error_even_during_a_handover():
    lock = wl.Lock()
    with pytest.raises(RuntimeError, match="not acquired"):
        lock.release()
    lock.acquire().poll(NOBODY)
    waiter = lock.acquire()
    waiter.poll(NOBODY)
    lock.release()
    with pytest.raises(RuntimeError, match="not acquired"):
        lock.release()
    assert waiter.poll(NOBODY) == wl.Ready(True)


def test_a_semaphore_admits_its_count_and_may_be_raised(run_anywhere):
    async def main():
        semaphore = wl.Semaphore(2)
        tasks = [await started(semaphore.acquire()) for _ in range(3)]
        assert [task.done() for task in tasks] == [True, True, False]
        for _ in range(4):
            semaphore.release()
        await tasks[2]
        return repr(semaphore)

    assert run_anywhere(main()) == "<Semaphore with 3 free>"


def test_a_bad_count_is_refused():
    with pytest.raises(ValueError, match=">= 0"):
        wl.Semaphore(-1)
    with pytest.raises(TypeError, match="whole number"):
        wl.Semaphore(1.5)


def test_an_event_frees_all_who_wait_even_if_it_is_cleared_at_once(run_anywhere):
    async def main():
        event = wl.Event()
        waiters = [await started(event.wait()) for _ in range(3)]
        event.set()
        assert event.is_set() and await event.wait()
        event.clear()
        late = start(event.wait())
        assert await wl.join(*waiters) == (True, True, True)
        await settle()
        assert not late.done()
        threading.Thread(target=event.set).start()
        return await late

    assert run_anywhere(main())


def test_only_the_newest_waker_of_a_waiter_is_woken():
    event, (old, old_wakes), (new, new_wakes) = wl.Event(), recorder(), recorder()
    wait = event.wait()
    assert wait.poll(old) is wait.poll(new) is wl.PENDING
    event.set()
    assert (old_wakes, new_wakes) == ([], ["woken"])


@pytest.mark.parametrize("order", [list, reversed])
def test_a_hundred_thousand_waiters_can_be_cancelled_and_wake_nobody(order):
    semaphore, (cx, wakes) = wl.Semaphore(0), recorder()
    *waiters, last = (semaphore.acquire() for _ in range(100_001))
    for waiter in waiters:
        waiter.poll(NOBODY)
    last.poll(cx)
    for waiter in order(waiters):
        waiter.close()
    assert wakes == []
    semaphore.release()
    assert (wakes, last.poll(cx)) == (["woken"], wl.Ready(True))


def test_a_lock_excludes_across_workers_executors_and_loops(run_in_parallel):
    lock, total = wl.Lock(), 0

    async def give_up_often():
        for _ in range(200):
            if await wl.select(lock.acquire(), wl.yield_now()) == (0, True):
                lock.release()

    async def count():
        nonlocal total
        for _ in range(200):
            async with lock:
                seen = total
                await wl.yield_now()
                total = seen + 1

    async def main():
        elsewhere = [wl.spawn_blocking(run, count()) for run in (wl.run, asyncio.run)]
        await wl.join(give_up_often(), count(), count(), *elsewhere)

    run_in_parallel(main())
    assert (total, lock.locked()) == (800, False)


@pytest.mark.parametrize("make", [wl.Lock, wl.Semaphore])
def test_try_acquire_takes_only_a_permit_that_nobody_is_waiting_for(make):
    lock = make()
    assert (lock.try_acquire(), lock.try_acquire()) == (True, False)
    waiter = lock.acquire()
    assert waiter.poll(NOBODY) is wl.PENDING
    lock.release()
    assert not lock.try_acquire()
    assert waiter.poll(NOBODY) == wl.Ready(True)


@pytest.mark.parametrize("base", [wl.Lock, wl.Semaphore])
def test_async_with_calls_the_methods_of_a_subclass(base, run):
    class Logged(base):
        async def acquire(self):
            calls.append(await super().acquire())

        def release(self):
            calls.append(super().release())

    async def main():
        async with Logged():
            calls.append("inside")

    calls = []
    run(main())
    assert calls == [True, "inside", None]


def test_a_subclass_that_skips_init_is_still_a_lock():
    class Named(wl.Lock):
        def __init__(self, name):
            self.name = name

    lock = Named("database")
    assert (lock.try_acquire(), lock.try_acquire()) == (True, False)
    lock.release()
    with pytest.raises(RuntimeError, match="not acquired"):
        lock.release()

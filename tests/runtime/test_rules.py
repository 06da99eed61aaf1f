"""The rules at the top of runtime/cancel.pyx, one by one. test_closing.py has the fifth."""

import asyncio
import contextlib
import itertools
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from probes import (
    NOBODY,
    OWNERS,
    Sleeper,
    cancel_and_wait,
    drain,
    fail,
    fail_in_cleanup,
    in_a_group,
    started,
    take,
)
from support import Gate, pass_turns, settle

import wakeloop as wl
from wakeloop.core.errors import wait_for

KINDS_OF_TASK = {"ours": wl.spawn, "stock": asyncio.Task}
each_owner = pytest.mark.parametrize("owner", OWNERS.values(), ids=OWNERS)


async def lock_in_cleanup(lock):
    try:
        await wl.pending()
    finally:
        async with lock:
            pass


def virtual(main):
    return wl.run(main, clock="virtual")


async def untidy(seconds=2, wait=wl.pending):
    try:
        await wait()
    finally:
        await wl.sleep(seconds)


# Rule 1. Each of these ends normally at time 2 or 3, though it was cancelled at time 1.


async def select_with_a_winner():
    await wl.select(wl.sleep(0.5), untidy())


async def group_with_a_caught_error():
    with contextlib.suppress(ExceptionGroup):
        await in_a_group(fail_in_cleanup(KeyError()))


async def uncancellable_work():
    await wl.uncancellable(wl.sleep(2))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(
    "step", [select_with_a_winner, group_with_a_caught_error, uncancellable_work]
)
@pytest.mark.parametrize("start_last", KINDS_OF_TASK.values(), ids=KINDS_OF_TASK)
def test_a_request_comes_back_from_a_task_that_never_raised_it(start_last, step, depth):
    reached = []

    async def descend(levels):
        await (wl.spawn(descend(levels - 1)) if levels > 1 else start_last(wait_for(step())))

    async def parent():
        await descend(depth)
        reached.append("after the await")
        await wl.sleep(100)

    async def main():
        task = wl.spawn(parent())
        await wl.sleep(1)
        await cancel_and_wait(task)
        return task.cancelled(), task.cancelling(), reached

    assert virtual(main()) == (True, 1, ["after the await"])


@pytest.mark.parametrize("start_child", KINDS_OF_TASK.values(), ids=KINDS_OF_TASK)
@pytest.mark.parametrize("start_parent", KINDS_OF_TASK.values(), ids=KINDS_OF_TASK)
def test_a_request_that_a_child_raised_or_that_only_the_child_had_stays_there(
    start_parent, start_child
):
    async def swallow():
        with contextlib.suppress(asyncio.CancelledError):
            await wl.pending()

    async def parent():
        await start_child(swallow())
        child = start_child(uncancellable_work())
        await settle()
        child.cancel()
        await child
        await wl.sleep(1)
        return "went on"

    async def main():
        task = start_parent(parent())
        await wl.sleep(1)
        task.cancel()
        return await task

    assert virtual(main()) == "went on"


@pytest.mark.parametrize("timeout", [wl.timeout, asyncio.timeout])
@pytest.mark.parametrize("wait", [wl.pending, lambda: wl.spawn(untidy())], ids=["future", "task"])
def test_a_timeout_that_is_entered_later_does_not_swallow_a_kept_request(timeout, wait):
    async def work():
        await uncancellable_work()
        with contextlib.suppress(TimeoutError):
            async with timeout(0):
                await wait()
        await wl.sleep(100)

    async def main():
        task = await started(work())
        await cancel_and_wait(task)
        return task.cancelled()

    assert virtual(main())


@pytest.mark.parametrize("timeout", [wl.timeout, asyncio.timeout])
@pytest.mark.parametrize("start", KINDS_OF_TASK.values(), ids=KINDS_OF_TASK)
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_timeout_takes_back_its_own_kept_request_and_no_other(timeout, start, is_cancelled):
    async def work():
        async with timeout(1):
            await uncancellable_work()
        await wl.sleep(1)

    async def main():
        task = start(work())
        await wl.sleep(0.5)
        if is_cancelled:
            task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), task.cancelling()

    assert virtual(main()) == (is_cancelled, is_cancelled)


async def read_in_time(read):
    async with wl.timeout(0.02):
        return await read()


@pytest.mark.parametrize("kind", ["stream", "asyncio's stream"])
def test_a_timeout_scope_gives_what_came_before_the_loop_stalled(kind, run):
    async def main():
        near, far = socket.socketpair()
        if kind == "stream":
            reader = closing = wl.net.UnixStream(near)
        else:
            reader, closing = await asyncio.open_connection(sock=near)
        start = asyncio.Task if type(wl.current_task()) is asyncio.Task else wl.spawn
        start = wl.spawn_local if kind != "stream" and start is wl.spawn else start
        with far, contextlib.closing(closing):
            task = start(read_in_time(lambda: reader.read(4)))
            await wl.yield_now()
            far.send(b"ping")
            time.sleep(0.04)  # The next look finds both the bytes and the deadline.
            return await task

    assert (run if kind == "stream" else wl.run)(main()) == b"ping"


@pytest.mark.parametrize("sleep", [wl.sleep, asyncio.sleep])
def test_a_value_beats_an_expired_scope_only_once(sleep):
    async def main():
        loop, ticks = asyncio.get_running_loop(), []
        with pytest.raises(TimeoutError):
            async with wl.timeout(1) as scope:
                if sleep is asyncio.sleep:  # Its future has its value only once its timer has run.
                    loop.call_later(0.5, scope.reschedule, 1)
                await sleep(1)
                ticks.append(wl.now())
                await wl.ready(None)
                ticks.append("an await too many")
        return ticks, wl.current_task().cancelling()

    assert virtual(main()) == ([1], 0)


def test_a_child_that_once_caught_a_cancellation_is_cancelled_again(run):
    async def child():
        wl.current_task().cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await wl.pending()
        await sleeper.run()

    async def main():
        results = wl.Unordered()
        results.push(child())
        await settle()
        results.close()
        await settle()
        return sleeper.cleaned_up

    sleeper = Sleeper()
    assert run(main())


@pytest.mark.parametrize("closes_ring_late", [False, True])
def test_a_timeout_breaks_a_ring_of_awaits(closes_ring_late, run):
    async def first():
        second = wl.spawn(wait_for(wl.current_task()))
        async with wl.timeout(0.01):
            await wl.uncancellable(wl.sleep(0.02 * closes_ring_late))
            await second

    async def main():
        with pytest.raises(asyncio.CancelledError):  # The request comes round as a second one.
            await wl.spawn(first())

    run(main())


# Rule 2.


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: wl.timeout(60, f)], ids=["bare", "timed"])
def test_an_inner_winner_wins_the_outer_select_whose_other_children_are_cancelled(wrap):
    lock = wl.Lock()

    async def hold():
        async with lock:
            await wl.pending()

    inner = wrap(wl.select(wl.sleep(1), lock_in_cleanup(lock)))
    assert virtual(wl.timeout(50, wl.select(hold(), inner))) == (1, (0, None))


def test_a_timeout_that_is_cleaning_up_has_not_won():
    async def main():
        return await wl.select(wl.sleep(5), wl.timeout(1, untidy(100))), wl.now()

    assert virtual(main()) == ((0, None), 5)


def test_a_winner_inside_a_coroutine_does_not_stop_the_outer_race():
    async def inner():
        await wl.select(wl.sleep(1), untidy(100))
        await wl.pending()

    async def main():
        return await wl.select(inner(), wl.sleep(5)), wl.now()

    assert virtual(main()) == ((1, None), 5)


@pytest.mark.parametrize("run", [wl.run, asyncio.run])
def test_a_loser_in_asyncios_sleep_ends_within_the_winners_poll(run):
    async def main():
        race = wl.select(gate := Gate(), asyncio.sleep(60))
        assert race.poll(NOBODY) is wl.PENDING
        gate.open("won")
        return race.poll(NOBODY)

    assert run(main()) == wl.Ready((0, "won"))


# Rule 3.


@each_owner
def test_an_owner_passes_on_each_new_request(owner, run):
    requests = []

    async def count():
        while len(requests) < 3:
            try:
                await wl.pending()
            except asyncio.CancelledError as request:
                requests.append(request.args)
        raise asyncio.CancelledError

    async def main():
        task = await started(owner(count()))
        for word in "abc":
            assert not task.done()
            task.cancel("lost in the next")
            task.cancel(word)
            await settle()
        return task.cancelled()

    assert run(main())
    assert requests == [("a",), ("b",), ("c",)]


WAITS = {
    "await": wait_for,
    "join": wl.join,
    "timeout": lambda task: wl.timeout(60, task),
    "another group": in_a_group,
    "a stock task": lambda task: asyncio.Task(wait_for(task)),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_only_its_owner_passes_a_request_to_a_task(wait):
    async def main():
        async with wl.TaskGroup() as group:
            child = group.spawn(asyncio.sleep(5, "finished"))
            await cancel_and_wait(await started(wait_for(wait(child))))
            assert (wl.now(), child.cancelling()) == (0, 0)
        return child.result()

    assert virtual(main()) == "finished"


def test_a_wait_that_began_before_its_task_was_adopted_only_watches_too():
    async def main():
        task = wl.spawn(asyncio.sleep(5, "finished"))
        waiter = await started(wait_for(task))
        owner = await started(wl.join(task))
        await cancel_and_wait(waiter)
        return waiter.cancelled(), wl.now(), await owner

    assert virtual(main()) == (True, 0, ("finished",))


@each_owner
def test_an_owner_raises_an_error_first_and_the_cancellation_next(owner, run, reports):
    errors = []

    async def parent():
        try:
            await owner(Sleeper().run(), *[fail_in_cleanup(KeyError()) for _ in range(2)])
        except* KeyError as caught:
            errors.extend(caught.exceptions)
        await wl.ready(None)

    async def main():
        task = await started(parent())
        await cancel_and_wait(task)
        return task.cancelled()

    assert run(main())
    assert (len(errors), len(reports)) == ((2, 0) if owner is in_a_group else (1, 1))
    reports.clear()


async def cancel_its_task(work):
    await cancel_and_wait(await started(work))


async def time_its_block_out(work):
    with contextlib.suppress(TimeoutError):
        async with wl.timeout(0.5):
            await work


async def cancel_its_group(work):
    async with wl.TaskGroup() as group:
        asyncio.get_running_loop().call_later(0.5, group.cancel)
        await work


@each_owner
@pytest.mark.parametrize("end", [cancel_its_task, time_its_block_out, cancel_its_group])
@pytest.mark.parametrize("wait", [wait_for, lambda work: wl.spawn(wait_for(work))])
@pytest.mark.parametrize(
    "cleanup", [lambda: asyncio.sleep(1), lambda: wl.timeout(5, asyncio.sleep(1))]
)
def test_an_error_that_the_cancellation_then_displaces_is_reported(owner, end, wait, cleanup):
    error, handled = KeyError(), []

    async def parent():
        asyncio.get_running_loop().set_exception_handler(lambda _, details: handled.append(details))
        try:
            await wait(owner(fail_in_cleanup(error)))
        finally:
            await cleanup()

    virtual(end(parent()))
    [reported] = [details["exception"] for details in handled]
    assert error in getattr(reported, "exceptions", [reported])


def test_a_cancellation_that_merely_interrupts_a_handler_reports_nothing(run):
    async def retry():
        try:
            await fail(KeyError())
        except KeyError:
            await wl.pending()

    run(cancel_its_task(retry()))  # The `reports` fixture checks.


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("wait", [wait_for, wl.join, lambda task: wl.timeout(60, task)])
@pytest.mark.parametrize("waiter", ["the block", "a sibling"])
def test_one_failure_reaches_a_child_once_though_another_awaits_it(waiter, wait, workers):
    cleaned = []

    async def work(has_begun):
        try:
            has_begun.open()
            await wl.pending()
        finally:
            await wl.sleep(0.02)
            cleaned.append(True)

    async def main():
        with pytest.raises(ExceptionGroup):
            async with wl.TaskGroup() as group:
                child = group.spawn(work(has_begun := Gate()))
                await has_begun
                group.spawn(fail(KeyError(), turns=5))
                await (wait(child) if waiter == "the block" else group.spawn(wait(child)))

    wl.run(main(), workers=workers)
    assert cleaned


@pytest.mark.parametrize("wait", [lambda task: task, wl.join, lambda task: wl.timeout(60, task)])
def test_a_child_that_joins_a_cancelled_group_does_not_interrupt_a_cleanup(wait, run):
    async def work(has_begun, is_cleaning, may_end):
        try:
            has_begun.open()
            await wl.pending()
        finally:
            is_cleaning.open()
            await may_end
            cleaned.append(True)

    async def main():
        async with wl.TaskGroup() as group:
            child = group.spawn(work(has_begun := Gate(), is_cleaning := Gate(), may_end := Gate()))
            await has_begun
            group.cancel()
            try:
                await wl.pending()
            finally:
                await is_cleaning
                group.spawn(wl.join(wait(child)))
                await settle()
                may_end.open()

    cleaned = []
    run(main())
    assert cleaned


@pytest.mark.parametrize("wait", [wl.join, lambda task: wl.timeout(60, task)])
@pytest.mark.parametrize("is_bare", [False, True])
def test_a_task_that_was_passed_in_is_waited_for_though_the_request_came_first(wait, is_bare, run):
    async def parent(child):
        wl.current_task().cancel()
        await wait(child)

    async def main():
        child = await started(fail_in_cleanup(KeyError()))
        task = wl.spawn(wait(child) if is_bare else parent(child))
        if is_bare:
            task.cancel()
        with pytest.raises(KeyError):
            await task

    run(main())


def test_a_group_that_exits_reports_its_errors(reports):
    async def main():
        async with wl.TaskGroup() as group:
            group.spawn(fail_in_cleanup(KeyError("unsaved")))
            await settle()
            sys.exit()

    with pytest.raises(SystemExit):
        wl.run(main())
    assert reports.pop().exc_info[1].args == ("unsaved",)


@pytest.mark.parametrize("fails_first", [False, True])
def test_the_error_of_a_cancelled_blocking_call_is_reported(fails_first, reports):
    has_begun, may_fail = threading.Event(), threading.Event()

    def write():
        has_begun.set()
        may_fail.wait()
        raise OSError("full")

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(pool := ThreadPoolExecutor(1))
        task = wl.spawn_blocking(write)
        has_begun.wait()
        if fails_first:
            may_fail.set()
            pool.submit(int).result()
        await cancel_and_wait(task)
        may_fail.set()

    wl.run(main())
    assert reports.pop().exc_info[1].args == ("full",)


def test_an_exit_in_a_blocking_call_can_be_caught(run):
    async def main():
        with pytest.raises(SystemExit):
            await wl.spawn_blocking(sys.exit)
        return "went on"

    assert run(main()) == "went on"


# Rule 4.

ENDINGS = {
    "a join that times out": lambda f: wl.timeout(1, wl.join(f, wl.pending())),
    "a join that fails": lambda f: wl.join(f, wl.timeout(1, wl.pending())),
    "a nested join": lambda f: wl.timeout(1, wl.join(wl.join(wl.timeout(9, f)), wl.pending())),
    "a select in its cleanup": lambda f: wl.timeout(1, wl.select(untidy(), f)),
}


async def give_up(ending, *futures):
    with pytest.raises(TimeoutError):
        await ENDINGS[ending](wl.join(*futures))


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_was_taken_is_put_back(ending):
    async def main():
        lock, permits, ticks = wl.Lock(), wl.Semaphore(2), wl.interval(0.25)
        (sender, receiver), (promise, answer) = wl.channel(), wl.oneshot()
        results = wl.Unordered([wl.ready("result")])
        results.push(wl.pending())
        promise.send("answer")
        for letter in "abc":
            sender.try_send(letter)
        takers = [lock.acquire(), permits.acquire(), receiver.recv(), receiver.recv(), answer]
        await give_up(ending, *takers, anext(results), anext(ticks))
        assert (lock.locked(), repr(permits)) == (False, "<Semaphore with 2 free>")
        assert (drain(receiver), await answer) == (["a", "b", "c"], "answer")
        assert await anext(results) == "result"
        assert await anext(ticks) == 0.25

    virtual(main())


def test_a_message_that_is_put_back_wakes_a_receiver_and_takes_up_room_again():
    async def main():
        sender, receiver = wl.channel(1)
        sender.try_send("a")
        first = await started(wl.join(receiver.recv(), wl.pending()))
        sender.try_send("b")
        blocked = await started(sender.send("c"))
        await cancel_and_wait(first)
        assert receiver.try_recv() == "a"
        await settle()
        assert not blocked.done()
        assert [await receiver.recv() for _ in "bc"] == ["b", "c"]
        sender.try_send("d")
        first = await started(wl.join(receiver.recv(), wl.pending()))
        second = await started(receiver.recv())
        first.cancel()
        return await second

    assert virtual(main()) == "d"


@pytest.mark.parametrize("kind", ["channel", "broadcast", "stream"])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_what_is_put_back_keeps_its_order_whoever_gives_up_first(kind, order):
    async def main():
        (sender, receiver), news = wl.channel(), wl.broadcast(9)
        near, far = wl.net.UnixStream.pair()
        reads = {"channel": receiver.recv, "broadcast": news.subscribe().recv}
        read = reads.get(kind, lambda: far.read_exact(2))
        with near, far:
            for word in words:
                sender.try_send(word)
                news.send(word)
                await near.write_all(word)
            for _ in range(2):  # The second time, they take what was put back.
                takers = [await started(wl.join(read(), wl.pending())) for _ in order]
                for index in order:
                    await cancel_and_wait(takers[index])
            return [await read() for _ in words]

    words = [b"aa", b"bb", b"cc", b"dd"]
    assert wl.run(main()) == words


def test_an_unordered_puts_back_the_results_that_nobody_read(run):
    async def main():
        lock = wl.Lock()
        async with wl.Unordered() as results:
            results.push(lock.acquire())
            await settle()
            assert lock.locked()
        return lock.locked()

    assert not run(main())


def test_a_lock_is_put_back_before_the_cleanup_that_needs_it():
    lock = wl.Lock()

    with pytest.raises(TimeoutError):
        virtual(wl.timeout(1, wl.join(lock.acquire(), lock_in_cleanup(lock))))


def test_a_users_future_can_put_back_and_a_coroutines_value_beats_the_cancellation():
    returned = []

    class Token(Gate):
        def put_back(self, value):
            returned.append(value)
            return True

    async def main():
        (sender, receiver), token = wl.channel(), Token()
        asyncio.get_running_loop().call_later(0.5, token.open, "token")
        with pytest.raises(TimeoutError):
            await wl.timeout(1, wl.select(untidy(), token))
        asyncio.get_running_loop().call_later(0.5, sender.try_send, "letter")
        return await wl.timeout(1, wl.select(untidy(), take(receiver)))

    assert (virtual(main()), returned) == ((1, "letter"), ["token"])


# Rule 6.


@pytest.mark.parametrize("is_early", [False, True])
def test_uncancellable_work_gives_its_result_and_then_the_request_is_raised(is_early, run_anywhere):
    gate, got = Gate(), []

    async def save():
        return await gate

    async def work():
        if is_early:
            wl.current_task().cancel()
        got.append(await wl.uncancellable(save()))
        await wl.ready(None)
        got.append("an await too many")

    async def main():
        task = await started(work())
        task.cancel()
        await settle()
        gate.open("saved")
        await settle()
        return task.cancelled(), got

    assert run_anywhere(main()) == (True, ["saved"])


@pytest.mark.parametrize(
    "wrap", [wait_for, wl.spawn, asyncio.gather, lambda work: asyncio.wait_for(work, 60)]
)
def test_a_close_waits_for_uncancellable_work_whose_own_timeouts_hold(wrap):
    ends = []

    async def save():
        with contextlib.suppress(TimeoutError):
            async with wl.timeout(3):
                await wl.pending()
        ends.append(wl.now())

    async def work():
        await wl.uncancellable(wrap(save()))

    virtual(started(work()))
    assert ends == [3]


def test_uncancellable_work_runs_on_if_its_future_is_closed(run):
    async def main():
        gate, finished = Gate(), Gate()

        async def save():
            await gate
            finished.open("saved")

        future = wl.uncancellable(save())
        assert future.poll(NOBODY) is wl.PENDING
        future.close()
        gate.open()
        return await finished

    assert run(main()) == "saved"


def test_a_loop_of_uncancellable_awaits_still_lets_other_tasks_run(run):
    async def spin():
        wl.current_task().cancel()
        while not stop.is_set():
            await wl.uncancellable(wl.ready(None))

    async def main():
        task = wl.spawn(spin())
        await pass_turns(3)
        stop.set()
        await cancel_and_wait(task)
        return task.done()

    stop = wl.Event()
    assert run(main())

"""A message is either given to the `await`, or still in its channel, whatever races with it."""

import asyncio
import contextlib
import itertools

import pytest
from probes import cancel_and_wait, drain, start, started, take
from support import pass_turns, settle

import wakeloop as wl


async def take_under_timeout(receiver):
    return await wl.timeout(60, receiver.recv())


# Ways to wait for a message. Each gives the message, or `(0, message)`.
WAITS = {
    "future": lambda receiver: receiver.recv(),
    "coroutine": take,
    "coroutine-timeout": take_under_timeout,
    "timeout-coroutine": lambda receiver: wl.timeout(60, take(receiver)),
    "select-coroutine": lambda receiver: wl.select(take(receiver), take(NEVER[1])),
    "timeout-select": lambda receiver: wl.timeout(60, wl.select(receiver.recv(), take(NEVER[1]))),
}
NEVER = wl.channel()
each_wait = pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)


def message_in(result):
    while isinstance(result, tuple):
        result = result[1]
    return result


@each_wait
def test_when_two_children_of_a_select_can_finish_together(wait, run):
    async def race(other, gap, swapped):
        (one, first), (two, second) = wl.channel(), wl.channel()
        task = await started(wl.select(wait(first), other(second)))
        (two if swapped else one).try_send("a")
        await pass_turns(gap)
        (one if swapped else two).try_send("b")
        return sorted([message_in(await task), *drain(first), *drain(second)])

    async def main():
        for case in itertools.product(WAITS.values(), range(4), [False, True]):
            assert await race(*case) == ["a", "b"], case

    run(main())


@pytest.mark.parametrize("run", [wl.run, asyncio.run])
def test_when_two_coroutines_on_asyncio_queues_can_finish_together(run):
    async def main():
        queues = [asyncio.Queue(), asyncio.Queue()]
        task = await started(wl.select(*[queue.get() for queue in queues]))
        queues[1].put_nowait("a")
        queues[0].put_nowait("b")
        return await task, queues[1].get_nowait()

    assert run(main()) == ((0, "b"), "a")


@each_wait
def test_when_the_task_is_cancelled_as_it_comes_and_nor_is_the_cancellation(wait, run):
    async def race(gap):
        sender, receiver = wl.channel()
        got = []

        async def consume():
            while True:
                got.append(message_in(await wl.select(wait(receiver), wl.pending())))

        task = await started(consume())
        sender.try_send("a")
        await pass_turns(gap)
        await cancel_and_wait(task)
        assert task.cancelled() and task.cancelling() == 1
        return got + drain(receiver)

    async def main():
        return [await race(gap) for gap in range(8)]

    assert run(main()) == [["a"]] * 8


@each_wait
@pytest.mark.parametrize("is_bare", [False, True])
def test_when_it_is_the_result_of_the_task_that_is_cancelled(wait, is_bare, run):
    async def through(future):
        return await future

    async def race(gap):
        sender, receiver = wl.channel()
        future = wl.timeout(60, wait(receiver))
        task = await started(future if is_bare else through(future))
        sender.try_send("a")
        await pass_turns(gap)
        await cancel_and_wait(task)
        return ([] if task.cancelled() else [message_in(task.result())]) + drain(receiver)

    async def main():
        return [await race(gap) for gap in range(8)]

    assert run(main()) == [["a"]] * 8


@pytest.mark.parametrize("new_task", [asyncio.create_task, asyncio.Task])
@pytest.mark.parametrize("gap", range(5))
def test_under_asyncios_timeout_which_leaves_no_stray_cancellation(new_task, gap):
    async def consume(receiver, scopes):
        got = []
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as scope:
                scopes.append(scope)
                got.append(message_in(await wl.select(take(receiver))))
        await settle()
        return got + drain(receiver)

    async def main():
        (sender, receiver), scopes = wl.channel(), []
        task = new_task(consume(receiver, scopes))
        await settle()
        sender.try_send("a")
        await pass_turns(gap)
        with contextlib.suppress(RuntimeError):  # The block may have ended.
            scopes[0].reschedule(0)
        return await task

    assert wl.run(main()) == ["a"]


@each_wait
def test_when_it_comes_at_the_deadline(wait):
    async def send_at_one(sender, gap):
        await wl.sleep(1)
        await pass_turns(gap)
        sender.try_send("a")

    async def race(gap):
        sender, receiver = wl.channel()
        producer, got = start(send_at_one(sender, gap)), []
        with contextlib.suppress(TimeoutError):
            got.append(message_in(await wl.timeout(1, wait(receiver))))
        await producer
        return got + drain(receiver)

    for seed, gap in itertools.product([None, *range(8)], range(3)):
        assert wl.run(race(gap), clock="virtual", seed=seed) == ["a"]


@each_wait
def test_when_threads_send_and_workers_are_cancelled_at_any_moment(wait, run_in_parallel):
    count = 300
    (one, first), (two, second) = wl.channel(2), wl.channel(2)
    got = []

    def produce(sender, numbers):
        for number in numbers:
            sender.send_blocking(number)

    async def consume():
        while True:
            with contextlib.suppress(TimeoutError):
                got.append(message_in(await wl.timeout(1e-4, wl.select(wait(first), wait(second)))))

    async def main():
        producers = [
            wl.spawn_blocking(produce, one, range(0, count, 2)),
            wl.spawn_blocking(produce, two, range(1, count, 2)),
        ]
        while not all(producer.done() for producer in producers):
            consumers = [wl.spawn(consume()) for _ in range(3)]
            await wl.sleep(0.001)
            for consumer in consumers:
                await cancel_and_wait(consumer)

    run_in_parallel(main())
    assert sorted(got + drain(first) + drain(second)) == list(range(count))

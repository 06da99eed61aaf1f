"""There is one way to cancel, and a user's future can take part in it."""

import asyncio

import pytest
from probes import NOBODY, cancel_and_wait, drain, start, started, take
from support import Gate, pass_turns, run_script, settle

import wakeloop as wl
from wakeloop.core.errors import wait_for

WRAPS = {
    "bare": lambda child: child,
    "select": lambda child: wl.select(child, wl.pending()),
    "timeout": lambda child: wl.timeout(60, child),
}


class WindsDown(Gate):
    """Takes a cancellation on, and ends as the test tells it to."""

    messages = ()

    def begin_cancel(self, message):
        self.messages += (message,)
        return True

    def poll(self, cx):
        outcome = super().poll(cx)
        if outcome == wl.Ready("cancelled"):
            raise asyncio.CancelledError
        return outcome


@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
@pytest.mark.parametrize("ending", ["cancelled", "value"])
def test_a_future_that_winds_down_is_polled_to_its_end(wrap, ending, run):
    future, got = WindsDown(), []

    async def wait():
        got.append(await wrap(future))
        await wl.ready(None)
        got.append("an await too many")

    async def main():
        task = await started(wait())
        task.cancel("why")
        await settle()
        assert (future.messages, future.closes, task.done()) == (("why",), 0, False)
        future.open(ending)
        await settle()
        return task.cancelled()

    assert run(main())
    assert got in ([[]] if ending == "cancelled" else [["value"], [(0, "value")]])


@pytest.mark.parametrize("wrap", [WRAPS["select"], WRAPS["timeout"], wl.join])
def test_a_loop_whose_children_never_wait_is_cancelled_within_one_result(wrap, run):
    sender, receiver = wl.channel()
    for number in range(5000):
        sender.try_send(number)

    async def consume():
        while True:
            await wrap(take(receiver))

    async def main():
        task = start(consume())
        await pass_turns(10)
        task.cancel()
        left = drain(receiver)
        for number in left:
            sender.try_send(number)
        await cancel_and_wait(task)
        return len(left), len(drain(receiver))

    before, after = run(main())
    assert 0 < before <= after + 1


def test_a_timeout_ends_a_loop_of_timeouts_that_never_wait(run):
    async def nothing():
        pass

    async def spin():
        while True:
            await wl.timeout(60, nothing())

    with pytest.raises(TimeoutError):
        run(wait_for(wl.timeout(0.01, spin())))


@pytest.mark.parametrize("forwarded", [["poll", "close"], ["poll", "close", "begin_cancel"]])
def test_a_users_future_around_a_timeout_loses_no_message(forwarded, run):
    class Wrapper(wl.Future):
        def __init__(self, inner):
            vars(self).update({name: getattr(inner, name) for name in forwarded})

    async def main():
        (sender, receiver), got = wl.channel(), []

        async def consume():
            while True:
                got.append(await Wrapper(wl.timeout(60, take(receiver))))

        task = await started(consume())
        sender.try_send("letter")
        await cancel_and_wait(task)
        await settle()
        return got + drain(receiver)

    assert run(main()) == ["letter"]


def test_anext_with_a_default_keeps_its_message_inside_a_child(run):
    async def next_or_none(receiver):
        return await anext(receiver, None)

    async def main():
        sender, receiver = wl.channel()
        task = await started(wl.timeout(60, next_or_none(receiver)))
        sender.try_send("letter")
        return await task

    assert run(main()) == "letter"


def test_a_child_that_failed_leaves_no_error_behind_for_a_later_await():
    answers = [1, wl.Ready("second try")]

    class Flaky(wl.Future):
        def poll(self, cx):
            return answers.pop(0)

    async def retry():
        return await flaky

    flaky = Flaky()
    with pytest.raises(TypeError):
        wl.select(flaky).poll(NOBODY)
    assert wl.into_future(retry()).poll(NOBODY) == wl.Ready("second try")


def test_a_long_chain_of_results_and_a_context_that_outlives_its_task_crash_nothing():
    output = run_script(
        """
        import asyncio, wakeloop as wl

        async def give(value):
            return value

        async def main():
            task, kept = None, []
            asyncio.get_running_loop().set_debug(False)
            for _ in range(200_000):
                await (task := wl.spawn(give(task)))
            await wl.spawn(wl.poll_fn(lambda cx: wl.Ready(kept.append(cx))))
            race = wl.timeout(60, asyncio.sleep(0, "late"))
            race.poll(kept[0])
            await wl.yield_now()
            print(race.poll(kept[0]))

        wl.run(main())
        """,
        "-X",
        "dev",
    )
    assert output == "Ready('late')\n"


@pytest.mark.parametrize("sleep", [asyncio.sleep, wl.sleep])
def test_a_waiting_task_raises_the_message_of_a_request_that_a_bare_one_follows(sleep):
    """anyio's scope lets the error out if an `asyncio.timeout` inside has erased its message."""

    async def wait():
        await sleep(60)

    async def main():
        task = await started(wait())
        task.cancel("anyio's")
        task.cancel()
        with pytest.raises(asyncio.CancelledError, match="anyio's"):
            await task

    wl.run(main())

import asyncio

import pytest
from probes import NOBODY, Sleeper, fail, fail_in_cleanup, start, started
from support import Gate, pass_turns

import wakeloop as wl


def test_results_come_in_the_order_given(run_anywhere):
    async def after(turns):
        for _ in range(turns):
            await wl.yield_now()
        return turns

    async def main():
        return await wl.join(after(5), wl.ready("now"), start(after(2)), after(0)), await wl.join()

    assert run_anywhere(main()) == ((5, "now", 2, 0), ())


def test_the_first_failure_cancels_the_rest_and_waits_for_them(run_anywhere):
    async def main():
        child, given, gate = Sleeper(), Sleeper(), Gate()
        with pytest.raises(KeyError):
            await wl.join(child.run(), start(given.run()), gate, fail(KeyError(), turns=2))
        return child.cleaned_up, given.cleaned_up, gate.closes

    assert run_anywhere(main()) == (True, True, 1)


def test_of_two_failures_in_one_turn_the_first_is_raised_and_the_second_reported(reports):
    with pytest.raises(KeyError):
        wl.run(wl.join(fail(KeyError()), fail(ValueError("second"))))
    assert str(reports.pop().exc_info[1]) == "second"


def test_a_failure_in_cleanup_is_reported(run_anywhere, reports):
    async def main():
        await wl.join(fail_in_cleanup(ValueError("untidy")), fail(KeyError(), turns=2))

    with pytest.raises(KeyError):
        run_anywhere(main())
    assert str(reports.pop().exc_info[1]) == "untidy"


def test_nothing_is_polled_after_a_failure():
    sender, receiver = wl.channel()
    sender.try_send("kept")
    with pytest.raises(ZeroDivisionError):
        wl.join(wl.poll_fn(lambda cx: 1 / 0), receiver.recv()).poll(NOBODY)
    assert receiver.try_recv() == "kept"


def test_a_task_that_someone_else_cancels_ends_the_join(run):
    async def main():
        given, sleeper = start(wl.pending()), Sleeper()
        both = await started(wl.join(given, sleeper.run()))
        given.cancel()
        with pytest.raises(asyncio.CancelledError):
            await both
        return sleeper.cleaned_up

    assert run(main())


def test_whoever_polls_by_hand_inside_a_task_is_not_held_to_its_budget(run):
    async def main():
        return wl.join(*map(wl.ready, range(1000))).poll(NOBODY)

    assert run(main()) == wl.Ready(tuple(range(1000)))


def test_a_wide_join_lets_other_tasks_run():
    async def main():
        wide = wl.spawn(wl.join(*map(wl.ready, range(10_000))))
        await pass_turns(10)
        return wide.done(), await wide

    assert wl.run(main()) == (False, tuple(range(10_000)))

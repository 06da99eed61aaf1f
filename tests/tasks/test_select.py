import asyncio
from collections.abc import Coroutine

import pytest
from probes import NOBODY, Sleeper, fail, fail_in_cleanup, greedy, start, started
from support import Gate, settle

import wakeloop as wl


def test_the_earliest_argument_that_is_ready_wins_and_the_rest_are_closed():
    before, after = Gate(), Gate()
    assert wl.select(before, wl.ready("b"), wl.ready("c"), after).poll(NOBODY) == wl.Ready((1, "b"))
    assert [(gate.polls, gate.closes) for gate in (before, after)] == [(1, 1), (0, 1)]


def test_the_earliest_argument_wins_whichever_was_woken_first():
    gates = [Gate(), Gate()]
    race = wl.select(*gates)
    assert race.poll(NOBODY) is wl.PENDING
    gates[1].open("first")
    gates[0].open("second")
    assert race.poll(NOBODY) == wl.Ready((0, "second"))
    assert (gates[1].polls, gates[1].closes, gates[0].closes) == (1, 1, 0)


def test_losers_have_cleaned_up_by_the_time_it_returns_or_raises(run_anywhere):
    async def main():
        first, second = Sleeper(), Sleeper()
        assert await wl.select(first.run(), settle()) == (1, None)
        with pytest.raises(KeyError):
            await wl.select(second.run(), fail(KeyError(), turns=2))
        return first.cleaned_up, second.cleaned_up

    assert run_anywhere(main()) == (True, True)


def test_a_coroutine_that_loses_before_it_starts_never_runs(run_anywhere):
    async def main():
        late = Sleeper()
        return await wl.select(
            asyncio.sleep(0, "slow"), wl.ready("quick"), late.run()
        ), late.started

    assert run_anywhere(main()) == ((1, "quick"), False)


def test_a_task_that_was_passed_in_runs_on(run_anywhere):
    async def main():
        gate = Gate()
        task = start(gate)
        assert await wl.select(task, settle()) == (1, None)
        (await started(wl.select(task))).cancel()
        await settle()
        gate.open("later")
        return await wl.select(wl.pending(), task)

    assert run_anywhere(main()) == (1, "later")


def test_a_greedy_child_does_not_keep_another_from_winning(run):
    async def busy():
        for _ in range(1000):
            await wl.ready(None)
        return "done"

    async def main():
        return await wl.select(wl.into_future(greedy()), greedy(), wl.into_future(busy()))

    assert run(main()) == (2, "done")


def test_a_losers_failure_is_reported_and_the_winners_value_arrives(run, reports):
    class Stubborn(Gate):
        def close(self):
            raise OSError("stuck")

    async def main():
        return await wl.select(fail_in_cleanup(ValueError("untidy")), Stubborn(), settle())

    assert run(main()) == (2, None)
    assert {str(reports.pop().exc_info[1]) for _ in range(2)} == {"stuck", "untidy"}


def test_a_loser_that_returns_a_value_even_so_is_reported(run, reports):
    async def defiant():
        try:
            await wl.pending()
        except asyncio.CancelledError:
            return "precious"

    async def main():
        return await wl.select(defiant(), settle())

    assert run(main()) == (1, None)
    assert "went on to return 'precious'" in reports.pop().getMessage()


def test_selecting_from_nothing_is_an_error():
    with pytest.raises(ValueError, match="at least one"):
        wl.select()


def test_a_ready_coroutine_in_first_place_beats_a_busy_channel(run_anywhere):
    async def main():
        (sender, receiver), stop = wl.channel(), asyncio.Event()
        sender.try_send("left")
        stop.set()
        return await wl.select(stop.wait(), receiver.recv()), receiver.try_recv()

    assert run_anywhere(main()) == ((0, True), "left")


def test_a_coroutine_runs_only_inside_its_parents_poll(run_anywhere):
    async def main():
        gate, steps = Gate(), []

        async def child():
            steps.append(await gate)

        race = wl.select(child())
        assert race.poll(NOBODY) is wl.PENDING
        gate.open("resumed")
        await settle()
        return steps.copy(), race.poll(NOBODY), steps

    assert run_anywhere(main()) == ([], wl.Ready((0, None)), ["resumed"])


def test_a_fair_select_starves_nobody_and_is_repeatable():
    async def main():
        turns = [wl.select(*map(wl.ready, "abc"), fair=True) for _ in range(600)]
        return "".join([(await turn)[1] for turn in turns])

    first = wl.run(main(), seed=1)
    assert all(first[start::3].count(letter) > 40 for letter in "abc" for start in range(3))
    assert first == wl.run(main(), seed=1) != wl.run(main(), seed=2)


def test_a_librarys_wrapper_of_a_coroutine_that_never_starts_is_closed():
    class Request(Coroutine):
        send = throw = __await__ = None

        def close(self):
            closed.append(self)

    closed = []
    assert wl.run(wl.select(wl.ready(1), request := Request())) == (0, 1)
    assert closed == [request]


def test_a_losing_join_that_held_nothing_is_not_reported():
    loser = wl.join(wl.uncancellable(wl.sleep(1)), wl.join())
    assert wl.run(wl.select(loser, wl.yield_now()), clock="virtual") == (1, None)


def test_a_wide_select_polls_its_woken_children_in_order_and_no_others():
    gates = [Gate() for _ in range(1000)]
    race = wl.select(*gates)
    assert race.poll(NOBODY) is wl.PENDING
    gates[100].waker.wake()
    for index in (900, 500):
        gates[index].open(index)
    assert race.poll(NOBODY) == wl.Ready((500, 500))
    assert sum(gate.polls for gate in gates) == 1002


@pytest.mark.filterwarnings("ignore:.*was never awaited")
def test_a_generator_goes_on_if_its_anext_loses_before_it_starts():
    async def numbers():
        yield 1
        yield 2

    async def main():
        await anext(generator := numbers())
        await wl.select(wl.ready(None), anext(generator))
        return await anext(generator)

    assert wl.run(main()) == 2

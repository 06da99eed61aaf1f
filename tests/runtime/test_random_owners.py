"""Seeded random nests of owners, whose cleanups need locks and tasks, keep the six rules.

A nest is a tree of coroutine functions. Each is ended by a `cancel()`, by a close, or by an exit
that a signal handler raises in whatever Python code is running.
"""

import asyncio
import contextlib
import gc
import itertools
import random
import sys

import pytest

import wakeloop as wl

FOR_EVER = 1000


class Planted(Exception):
    pass


def planted_in(error):
    if isinstance(error, BaseExceptionGroup):
        return {each for inner in error.exceptions for each in planted_in(inner)}
    return {error} if isinstance(error, Planted) else set()


class Nest:
    def __init__(self, seed, tick):
        self.random, self.tick = random.Random(seed), tick
        self.lock, self.alive = wl.Lock(), set()
        self.unseen, self.faults, self.cleanups = set(), [], 0

    def plan(self, depth):
        """A coroutine function. Its argument lists the sets of its ancestors' descendants."""
        leaves = [self.nap, self.wait_for_ever, self.fail, self.hold, self.hold_in_a_join]
        leaves += [self.read_with_a_limit, self.close_a_catcher, self.stop_a_slow_timeout]
        branches = [self.select, self.nested_select, self.join, self.group, self.unordered]
        branches += [self.timeout, self.scope, self.await_task, self.clean_up, self.go_on]
        branches += [self.swallow, self.wait_for_a_sibling, self.group_in_a_generator]
        is_leaf = not depth or self.random.random() < 0.1
        step = self.random.choice(leaves if is_leaf else branches)
        children = [] if is_leaf else [self.plan(depth - 1) for _ in range(3)]
        seconds = self.random.randrange(4) * self.tick

        async def run(above):
            token, below = object(), set()
            for each in above:
                each.add(token)
            try:
                await step(seconds, *[lambda c=c: c([*above, below]) for c in children])
            finally:
                self.faults += [f"a child outlived {step.__name__}"] * bool(below)
                for each in above:
                    each.remove(token)

        return run

    def see(self, error):
        self.unseen -= planted_in(error)

    async def catch(self, work):
        try:
            await work
        except (Planted, TimeoutError, ExceptionGroup) as error:
            self.see(error)

    async def call_and_catch(self, child):
        """For a task, which leaves no unawaited child if it is cancelled before it starts."""
        await self.catch(child())

    async def nap(self, seconds):
        await asyncio.sleep(seconds) if self.tick == 1 else await wl.sleep(seconds)

    async def wait_for_ever(self, _):
        await wl.pending()

    async def fail(self, seconds):
        await wl.sleep(seconds)
        self.unseen.add(error := Planted())
        raise error

    async def hold(self, seconds):
        async with self.lock:
            await wl.sleep(seconds)

    async def hold_in_a_join(self, seconds):
        await wl.join(self.lock.acquire(), wl.sleep(seconds))
        self.lock.release()

    async def read_with_a_limit(self, seconds):
        got = []
        async with wl.Unordered([wl.sleep(seconds), wl.sleep(2 * seconds)]) as results:
            while results:
                with contextlib.suppress(TimeoutError):
                    async with wl.timeout(self.tick):
                        got.append(await anext(results))
        self.faults += ["a timed read lost a result"] * (len(got) != 2)

    async def select(self, _, *children):
        await wl.select(*[child() for child in children])

    async def nested_select(self, seconds, first, second, _):
        await wl.select(wl.select(first(), wl.sleep(seconds)), second())

    async def join(self, _, first, second, __):
        await wl.join(first(), second())

    async def group(self, _, first, second, block):
        async with wl.TaskGroup() as group:
            group.spawn(first())
            group.spawn(second())
            await block()

    async def unordered(self, _, first, second, __):
        async with wl.Unordered([first(), second()]) as results:
            await anext(results)

    async def timeout(self, seconds, child, *_):
        await wl.timeout(seconds, child())

    async def scope(self, seconds, child, *_):
        async with wl.timeout(seconds):
            await child()

    async def await_task(self, _, child, *__):
        # As in asyncio, a task's error would take a cancellation's place.
        await wl.spawn(self.call_and_catch(child))

    async def clean_up(self, seconds, child, *_):
        async def work():
            await self.hold(0)
            await wl.spawn(wl.sleep(seconds))
            self.cleanups += 1

        try:
            await child()
        finally:
            await wl.uncancellable(work())

    async def swallow(self, _, child, *__):
        """The request is spent in the child. Its owner must still end by it, or hand it back."""

        async def run():
            with contextlib.suppress(asyncio.CancelledError):
                await child()

        await wl.join(run(), wl.yield_now())

    async def close_a_catcher(self, seconds):
        async def catch_one():
            wl.current_task().cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await wl.pending()
            if wl.current_task().cancelling() > 1:  # On a worker, it can catch the close's too.
                return
            tasks.append(wl.current_task())
            await wl.pending()

        results, tasks = wl.Unordered(), []
        results.push(catch_one())
        try:
            await wl.sleep(seconds)
        finally:
            waiting = [task for task in tasks if task.cancelling() == 1]
            results.close()
            self.faults += ["a close missed a child" for t in waiting if t.cancelling() == 1]

    async def stop_a_slow_timeout(self, seconds):
        async def linger():
            try:
                await wl.pending()
            finally:
                if has_only_timed_out():
                    await wl.sleep(FOR_EVER)
                    self.faults.append("a select was deaf to its other branch")

        def has_only_timed_out():
            # On workers the sleep may end first, and then no second request would follow.
            return (
                self.tick == 1 and wl.current_task().cancelling() == 1 and not parent.cancelling()
            )

        parent = wl.current_task()
        with contextlib.suppress(TimeoutError):
            await wl.select(wl.sleep(seconds + self.tick), wl.timeout(0, linger()))

    async def wait_for_a_sibling(self, seconds, child, *_):
        async def give_up_waiting():
            with contextlib.suppress(TimeoutError, Planted, ExceptionGroup):
                await wl.timeout(seconds, sibling)
            # Once it has started, a scope inside the sibling may have a request of its own out.
            if sibling.cancelling() and not started and "cancelled" not in repr(group):
                self.faults.append("a waiter cancelled its sibling")

        async def work():
            await wl.sleep(2 * seconds + self.tick)
            started.append(True)
            await child()

        started = []
        async with wl.TaskGroup() as group:
            sibling = group.spawn(work())
            group.spawn(give_up_waiting())

    async def group_in_a_generator(self, _, child, *__):
        async def numbers():
            async with wl.TaskGroup() as group:
                group.spawn(self.call_and_catch(child))
                yield

        await anext(generator := numbers())
        await wl.uncancellable(wl.join(generator.aclose()))

    async def go_on(self, _, first, second, __):
        await self.catch(first())
        await second()


def play(seed, ending, workers):
    nest = Nest(seed, tick=0.0003 if workers else 1)
    root = nest.plan(nest.random.randint(2, 4))

    async def serve():
        await nest.catch(root([nest.alive]))
        await wl.pending()

    def note(_, report):
        nest.see(report.get("exception"))
        if "exception" not in report and "went on to return (0, None)" not in report["message"]:
            nest.faults.append(report["message"])

    async def main():
        asyncio.get_running_loop().set_exception_handler(note)
        task = wl.spawn(serve())
        await wl.sleep(nest.random.randrange(6) * nest.tick)
        if ending == "cancel":
            task.cancel()
            await asyncio.wait([task], timeout=30 if workers else 10_000)
            assert task.done(), f"seed {seed} hangs:\n{wl.dump()}"
        return task

    task = wl.run(main(), workers=workers, clock="real" if workers else "virtual")
    left = nest.faults, nest.unseen, nest.alive, nest.lock.locked(), task.cancelled()
    assert left == ([], set(), set(), False, True), f"seed {seed}"
    return nest.cleanups


@pytest.mark.parametrize("ending", ["cancel", "close"])
@pytest.mark.parametrize(("workers", "seeds"), [(0, 600), (2, 100)])
def test_nothing_hangs_or_is_lost(ending, workers, seeds):
    cleanups = sum(play(seed, ending, workers) for seed in range(seeds))
    # On a busy machine, more workers' nests are ended before they reach a cleanup.
    for seed in range(seeds, 10 * seeds) if workers else ():
        if cleanups > seeds / 4:
            break
        cleanups += play(seed, ending, workers)
    assert cleanups > seeds / 4


def play_until_a_signal(seed, kind, debug):
    """Returns whether the handler ran. It does so as some Python function begins, as it can."""
    nest = Nest(seed, tick=1)
    root, calls, raised = nest.plan(nest.random.randint(2, 3)), itertools.count(), []
    moment = nest.random.randrange(60)

    def handler(frame, event, _):
        # Python itself drops what is raised in a finalizer or in a weak reference's callback.
        is_finalizer = frame.f_code.co_name in ("__del__", "_remove", "remove")
        is_resumed = frame.f_lineno != frame.f_code.co_firstlineno
        if event == "call" and not is_finalizer and not is_resumed and next(calls) == moment:
            raised.append(kind())
            raise raised[0]

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        gc.disable()  # The finalizers of earlier runs are not this one's business.
        sys.setprofile(handler)
        try:
            await wl.select(nest.catch(root([nest.alive])), wl.sleep(20))
            await wl.sleep(1)
        finally:
            sys.setprofile(None)
            gc.enable()
            ends.append("main")

    ends, left = [], None
    try:
        wl.run(main(), clock="virtual", debug=debug)
    except kind as request:
        left = request
    assert (ends, nest.alive, [left]) == (["main"], set(), raised or [None]), f"seed {seed}"
    return bool(raised)


@pytest.mark.filterwarnings("ignore:.* was never awaited")
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("debug", [False, True])
def test_an_exit_at_any_moment_ends_the_run_with_every_finally_run(kind, debug):
    assert sum(play_until_a_signal(seed, kind, debug) for seed in range(1000)) > 300
    gc.collect()

"""One wake through the vtable, alone, as Python code pays for it."""

import collections
import itertools

import pytest

import wakeloop as wl

CALLS = 1_000_000


@pytest.fixture
def task_waker():
    wakers = []

    def keep_the_waker(cx):
        wakers.append(cx.waker)
        return wl.PENDING

    with wl.Executor() as executor:
        executor.spawn(wl.poll_fn(keep_the_waker))
        executor.tick()
        yield wakers[0]


@pytest.mark.parametrize("method", ["wake_by_ref", "wake", "clone"])
@pytest.mark.parametrize("kind", ["a task's waker", "Waker.noop", "Waker.from_fn"])
def test_vtable(benchmark, record, task_waker, kind, method):
    made = {"Waker.noop": wl.Waker.noop(), "Waker.from_fn": wl.Waker.from_fn(int)}
    call = getattr(made.get(kind, task_waker), method)

    def call_often():
        collections.deque(itertools.starmap(call, itertools.repeat((), CALLS)), maxlen=0)

    benchmark.pedantic(call_often, rounds=5)
    if benchmark.stats:
        seconds = benchmark.stats.stats.data
        record("vtable", f"`{method}()`", kind, [each / CALLS * 1e9 for each in seconds])

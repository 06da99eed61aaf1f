"""What a recording holds, and whom it holds responsible."""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
import weakref
from collections import Counter

import pytest
from lacks import needs_fork, needs_resource, needs_threads_after_fork
from support import Gate, run_script

import wakeloop as wl
from wakeloop.trace.timeline import spans_of


def traced(awaitable, limit=100_000, **options):
    """Records `awaitable` as the task "subject"."""

    async def main():
        await wl.spawn(awaitable, "subject")

    with wl.trace.record(limit=limit) as recording:
        wl.run(main(), **options)
    return recording


def events_of(recording, task="subject"):
    return [event for event in recording.events if event.task == task]


def wakes_of(recording, task="subject"):
    return [str(event.by) for event in events_of(recording, task) if "wake" in event.kind]


def here():
    return f"{__file__}:{sys._getframe(1).f_lineno}"


def test_a_sleep_is_recorded_from_spawn_to_done():
    async def nap():
        await (places.append(here()) or wl.sleep(60))

    places = []
    events = events_of(traced(nap(), clock="virtual"))
    assert [(event.kind, event.wakers) for event in events] == [
        ("spawn", 0),
        ("poll", 0),
        ("clone", 1),
        ("pending", 1),
        ("wake", 0),
        ("poll", 0),
        ("ready", 0),
        ("done", 0),
    ]
    assert (events[3].what, events[3].place) == (events[6].what, events[6].place)
    assert (events[3].what, events[3].place) == ("Sleep", places[0])
    assert (events[0].by.kind, events[4].by.kind) == ("task", "timer")
    assert {event.thread for event in events} == {threading.current_thread().name}
    assert [event.time for event in events] == sorted(event.time for event in events)


def test_a_future_that_is_ready_at_once_is_seen_too():
    async def main():
        await wl.ready(1)

    assert [event.kind for event in events_of(traced(main()))] == ["spawn", "poll", "ready", "done"]


def test_asyncio_sleep_is_woken_by_a_timer_and_placed_in_the_programs_own_code():
    async def nap():
        await (places.append(here()) or asyncio.sleep(60))

    places = []
    recording = traced(nap(), clock="virtual")
    assert wakes_of(recording) == ["a timer"]
    (pending,) = (event for event in events_of(recording) if event.kind == "pending")
    assert (pending.what, pending.place) == ("sleep()'s Future", places[0])


@pytest.mark.usefixtures("reactor")
@pytest.mark.parametrize("style", ["streams", "sock_recv", "waker"])
def test_a_read_is_woken_by_its_descriptor(style):
    async def read():
        loop = asyncio.get_running_loop()
        if style == "streams":
            reader, writer = await asyncio.open_connection(sock=near)
        loop.call_soon(far.send, b"x")
        if style == "streams":
            await reader.read(1)
            writer.close()
        elif style == "sock_recv":
            await loop.sock_recv(near, 1)
        else:
            await wl.poll_fn(wl.net.AsyncFd(near).poll_readable)

    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        descriptor = near.fileno()
        assert wakes_of(traced(read()))[-1] == f"descriptor {descriptor}"


def test_a_wake_from_a_thread_names_the_thread():
    def open_and_stay():
        gate.polled.wait(30)
        gate.open()
        finished.wait(30)

    gate, finished = Gate(), threading.Event()
    thread = threading.Thread(target=open_and_stay, name="opener")
    thread.start()
    recording = traced(gate)
    finished.set()
    thread.join()
    (wake,) = (event for event in events_of(recording) if event.kind == "wake")
    assert (str(wake.by), wake.thread) == ("thread opener", "opener")


@pytest.mark.parametrize("style", ["waker", "callback"])
def test_a_thread_that_begins_and_ends_within_one_step_keeps_its_name(style):
    async def main():
        gate, loop = Gate(), asyncio.get_running_loop()
        wake = gate.open if style == "waker" else lambda: loop.call_soon_threadsafe(gate.open)
        task = wl.spawn(gate, "gated")
        await wl.yield_now()
        thread = threading.Thread(target=wake, name="brief")
        thread.start()
        thread.join()
        await task

    assert wakes_of(traced(main()), "gated") == ["thread brief"]


def test_a_wake_through_a_chain_of_callbacks_is_put_down_to_the_task_that_began_it():
    async def child():
        pass

    async def parent():
        await asyncio.gather(asyncio.gather(wl.spawn(child(), "child")))

    recording = traced(parent())
    (wake,) = (event for event in events_of(recording) if "wake" in event.kind)
    origin = recording.events[wake.by.event]
    assert (str(wake.by), origin.kind) == ("task child", "queue")


def test_only_the_first_of_several_wakes_schedules():
    async def main():
        gate = Gate()
        task = wl.spawn(gate, "gated")
        await wl.yield_now()
        for _ in range(3):
            gate.open()
        await task

    events = events_of(traced(main()), "gated")
    assert [event.schedules for event in events if event.kind == "wake"] == [True, False, False]


def test_the_drop_that_loses_a_wake_is_the_cause_of_the_last_poll():
    async def main():
        kept = []
        task = wl.spawn(wl.poll_fn(lambda cx: (task_is_new and kept.append(cx)) or wl.PENDING), "x")
        task_is_new = True
        await wl.yield_now()
        task_is_new = False
        kept.clear()
        with pytest.raises(wl.LostWakeError):
            await task

    events = traced(main()).events
    drop = next(index for index, event in enumerate(events) if event.kind == "drop")
    assert (events[drop].schedules, str(events[drop].by)) == (True, "task subject")
    assert drop in [span.cause for span in spans_of(events)]


def test_each_way_to_end_is_told_and_a_failure_still_counts_as_unretrieved(reports):
    async def fail():
        raise KeyError

    async def main():
        wl.spawn(fail(), "fails")
        wl.spawn(wl.pending(), "is cancelled")
        await wl.yield_now()

    endings = {event.task: event.what for event in traced(main()).events if event.kind == "done"}
    assert endings["subject"] == "Ready"
    assert (endings["fails"], endings["is cancelled"]) == ("raised KeyError", "cancelled")
    gc.collect()
    assert "never retrieved" in reports.pop().getMessage()


def test_wakers_go_to_the_right_task_when_cells_are_reused():
    async def main():
        for number in range(50):
            await wl.spawn(wl.sleep(1), f"nap {number}")

    events = traced(main(), clock="virtual").events
    clones = Counter(event.task for event in events if event.kind == "clone")
    assert clones == {f"nap {number}": 1 for number in range(50)}


def test_a_task_has_the_name_it_was_given_last():
    async def main():
        asyncio.current_task().set_name("renamed")

    assert len(events_of(traced(main()), "renamed")) == 3


def test_a_stock_task_is_recorded_like_one_of_ours():
    async def handler():
        await asyncio.sleep(1)
        await wl.sleep(1)

    async def main():
        await asyncio.Task(handler(), name="stock")

    recording = traced(main(), clock="virtual")
    events = events_of(recording, "stock")
    assert [event.kind for event in events[:5]] == ["spawn", "poll", "pending", "wake", "poll"]
    assert (str(events[0].by), events[-1].kind) == ("task subject", "done")
    assert wakes_of(recording, "stock").count("a timer") == 2
    assert {event.wakers for event in events} == {None}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
@pytest.mark.parametrize("make", [wl.Task, asyncio.Task], ids=["ours", "stock"])
def test_an_eager_first_step_is_a_poll_inside_its_parents(make):
    async def handler():
        await asyncio.sleep(0)

    async def main():
        await make(handler(), loop=asyncio.get_running_loop(), name="eager", eager_start=True)

    recording = traced(main())
    kinds = [event.kind for event in events_of(recording, "eager") if "wake" not in event.kind]
    if make is asyncio.Task:
        assert kinds == ["poll", "done"]
    else:
        assert kinds == ["spawn", "poll", "pending", "poll", "done"]
    assert wakes_of(recording) == ["task eager"]


def test_eager_tasks_can_nest_and_end_at_once():
    def start(depth):
        loop = asyncio.get_running_loop()
        return wl.Task(nest(depth), loop=loop, name=str(depth), eager_start=True)

    async def nest(depth):
        await start(depth + 1) if depth < 2 else 1 / 0

    async def main():
        assert isinstance(start(1).exception(), ZeroDivisionError)

    events = [event for event in traced(main()).events if event.task.isdigit()]
    assert [f"{event.kind} {event.task}" for event in events] == [
        *("spawn 1", "poll 1", "spawn 2", "poll 2", "done 2", "done 1")
    ]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_long_poll_tells_the_line_that_blocks_while_it_runs_and_afterwards(workers):
    def naps():
        began = time.monotonic()
        yield 0.05
        while places[0] not in [event.busy_at for event in events_of(recording)]:
            yield 0.05
        # The line has only just passed half of the poll, and would fall back if that ended now.
        yield 0.2 + 2 * (time.monotonic() - began)

    async def handler():
        for seconds in naps():
            time.sleep(places.append(here()) or seconds)

    places = []
    with wl.trace.record() as recording, wl.Executor(workers) as executor:
        executor.spawn(handler(), "subject")
        executor.run()
    assert events_of(recording)[1].busy_at == places[0]


def test_the_newest_events_are_kept_and_the_rest_counted():
    async def main():
        for _ in range(20):
            await asyncio.gather(wl.spawn(wl.sleep(1), "nap"), asyncio.sleep(1))

    def outline(events):
        return [(event.kind, event.task, event.wakers) for event in events]

    limits = range(1, 120)
    recordings = [wl.trace.record(limit=limit).__enter__() for limit in limits]
    whole = traced(main(), clock="virtual")
    for recording in recordings:
        recording.__exit__()
    assert whole.dropped == 0
    for limit, recording in zip(limits, recordings, strict=True):
        assert recording.dropped == len(whole.events) - limit
        assert outline(recording.events) == outline(whole.events[-limit:])
        assert f"{recording.dropped} older events dropped" in str(recording)
        assert recording._repr_html_().startswith("<iframe")


@needs_resource
def test_reading_takes_memory_for_the_events_and_not_for_the_limit():
    if not os.path.exists("/proc/self/statm") or "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("needs to cap the address space")
    output = run_script("""
        import resource, wakeloop as wl

        with wl.trace.record(limit=10_000_000) as recording:
            wl.run(wl.sleep(0))
        with open("/proc/self/statm") as status:
            cap = int(status.read().split()[0]) * resource.getpagesize() + 2**27
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        print(recording.events[0].kind)
    """)
    assert output == "spawn\n"


def test_a_recording_can_begin_and_end_inside_a_task():
    async def main():
        asyncio.current_task().set_name("main")
        gate = Gate()
        old = wl.spawn(gate, "old")
        await wl.yield_now()
        with wl.trace.record() as recording:
            gate.open()
            await old
        await wl.sleep(0)
        return recording

    recording = wl.run(main())
    assert wakes_of(recording, "old") == ["task main"]
    assert (recording.events[-1].task, recording.events[-1].kind) == ("main", "poll")


def test_nothing_is_recorded_outside_the_block_and_nothing_is_kept_alive():
    class Result:
        pass

    async def make():
        return Result()

    with wl.trace.record() as recording:
        result = weakref.ref(wl.run(make()))
        gc.collect()
        assert result() is None
        count = len(recording.events)
    wl.run(make())
    assert len(recording.events) == count > 0


def test_tracing_runs_none_of_the_programs_reprs():
    class Loud(Gate):
        def __repr__(self):
            raise AssertionError

    assert "PENDING      on Loud" in str(traced(Loud().open_from_a_thread()))


@pytest.mark.parametrize("error", [KeyError, MemoryError])
def test_an_error_in_a_hook_reaches_neither_the_loop_nor_the_task(error, monkeypatch):
    class Nameless(asyncio.Task):
        def get_name(self):
            raise error

    async def main():
        results.append(await Nameless(asyncio.sleep(0.001, "went on")))

    results, unraisable = [], []
    monkeypatch.setattr(sys, "unraisablehook", unraisable.append)
    assert events_of(traced(main(), debug=False))[-1].what == "Ready"
    assert results == ["went on"] and {each.exc_type for each in unraisable} == {error}


def test_misuse_is_refused_with_the_cure():
    with pytest.raises(ValueError, match="at least 1 event"):
        wl.trace.record(limit=0)
    with pytest.raises(TypeError, match="whole number of events, not 'x'"):
        wl.trace.record(limit="x")
    with wl.trace.record() as recording:
        pass
    assert recording.events == [] and repr(recording).startswith("<Recording of 0 events, 0 tasks")
    with pytest.raises(RuntimeError, match="call record"), recording:
        pass


def test_workers_are_recorded_and_every_ledger_balances():
    async def work(barrier):
        if barrier:
            barrier.wait(30)  # So that both workers are used.
        for _ in range(20):
            await wl.sleep(0)
            await wl.yield_now()

    async def main():
        barrier = threading.Barrier(2)
        tasks = [wl.spawn(work(barrier if n < 2 else None), f"work {n}") for n in range(20)]
        for task in tasks:
            await task

    with wl.trace.record() as recording:
        wl.run(main(), workers=2)
    events = [event for event in recording.events if event.task.startswith("work")]
    assert len({event.thread for event in events if event.kind == "poll"}) == 2
    for number in range(20):
        kinds = Counter(event.kind for event in events if event.task == f"work {number}")
        assert kinds["clone"] == kinds["wake"] + kinds["drop"] >= 20
        assert kinds["poll"] == kinds["pending"] + 1
        assert (kinds["spawn"], kinds["ready"], kinds["done"]) == (1, 40, 1)


def test_recordings_and_dumps_can_come_and_go_while_workers_run():
    output = run_script("""
        import threading, wakeloop as wl

        async def leaf():
            await wl.sleep(0)

        async def churn():
            while not stop.is_set():
                await wl.spawn(leaf())

        def watch():
            for _ in range(40):
                with wl.trace.record(limit=200) as recording:
                    assert "churn" in wl.dump()
                    str(recording)
                recording._repr_html_()
            print("watched")

        stop = threading.Event()
        with wl.Executor(workers=2) as executor:
            for _ in range(4):
                executor.spawn(churn(), "churn")
            watchers = [threading.Thread(target=watch) for _ in range(2)]
            [watcher.start() for watcher in watchers]
            [watcher.join() for watcher in watchers]
            stop.set()
    """)
    assert output.count("watched") == 2


@needs_fork
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@needs_threads_after_fork
def test_a_recording_survives_a_fork_and_need_not_be_closed():
    output = run_script("""
        import os, wakeloop as wl

        recording = wl.trace.record().__enter__()
        wl.run(wl.sleep(0))
        before = len(recording.events)
        child = os.fork()
        wl.run(wl.sleep(0))
        if child:
            assert os.waitpid(child, 0)[1] == 0
        print(len(recording.events) > before)
    """)
    assert output.split() == ["True", "True"]

"""Stalls are always remembered, and `on_stall` finds their line."""

import asyncio
import gc
import hashlib
import os
import threading
import time
import timeit

import pytest
from lacks import needs_fork, needs_thread_count
from peeks import HAS_GIL, needs_peeks
from support import run_script, settle

import wakeloop as wl


def place(function, offset=0):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


async def blocks_and_waits():
    time.sleep(0.12)
    await asyncio.sleep(0.001)


async def blocks_and_ends():
    time.sleep(0.12)


def blocking_callback():
    time.sleep(0.12)


@pytest.mark.parametrize("start", [wl.spawn, asyncio.Task])
def test_a_stall_says_whose_step_it_was_and_where_that_ended(start):
    async def main():
        await start(blocks_and_waits(), name="waits")
        await start(blocks_and_ends(), name="ends")
        asyncio.get_running_loop().call_soon(blocking_callback)
        await settle()
        return wl.metrics().stalls

    stalls = [stall for stall in wl.run(main()) if "block" in stall.coroutine]
    assert [(stall.task, stall.coroutine, stall.ended_at) for stall in stalls] == [
        ("waits", "blocks_and_waits", place(blocks_and_waits, 2)),
        ("ends", "blocks_and_ends", "the end of blocks_and_ends"),
        ("", "blocking_callback", "the end of blocking_callback"),
    ]
    assert all(stall.seconds >= 0.12 for stall in stalls)


@needs_fork
@needs_peeks
@needs_thread_count
def test_the_first_stall_names_no_line_and_starts_the_thread_that_names_the_next():
    output = run_script(
        """
        import os, time, wakeloop as wl

        async def block():
            time.sleep(0.3)
            await wl.sleep(0.001)

        async def main():
            await wl.sleep(0.001)
            print(len(os.listdir("/proc/self/task")))
            for _ in range(2):
                await wl.spawn(block(), "job")
            for _ in range(20):  # Python would warn of a thread.
                os.waitpid(os.fork() or os._exit(0), 0)
                await wl.sleep(0.001)
            await wl.spawn(block(), "job")
            print(*[stall for stall in wl.metrics().stalls if stall.task == "job"], sep="\\n")

        wl.run(main(), debug=False)
        """,
        "-Werror",
    )
    threads, first, *later = output.splitlines()
    assert threads == "1"
    assert first.endswith("in block, on an unknown line; the step ended at <string>:6")
    assert [line.endswith("in block, at <string>:5") for line in later] == [True, True]


@needs_peeks
def test_the_watching_thread_sleeps_while_the_executor_does():
    output = run_script("""
        import os, re, threading, time, wakeloop as wl

        def times_asleep():
            (thread,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            with open(f"/proc/self/task/{thread}/status") as status:
                return int(re.search(r"voluntary_ctxt_switches:\\s*(\\d+)", status.read())[1])

        async def main():
            time.sleep(0.11)
            await wl.sleep(0.05)
            before = times_asleep()
            await wl.sleep(0.5)
            print(times_asleep() - before)

        wl.run(main(), debug=False)
    """)
    assert int(output) < 20


def test_an_error_in_describing_a_stall_stops_no_loop(monkeypatch):
    class Nameless(asyncio.Task):
        def get_name(self):
            raise KeyError

    async def main():
        await Nameless(blocks_and_ends())
        return "went on"

    unraisable = []
    monkeypatch.setattr("sys.unraisablehook", unraisable.append)
    assert wl.run(main(), debug=False) == "went on"
    assert [each.exc_type for each in unraisable] == [KeyError]


@pytest.mark.parametrize("workers", [0, 1])
def test_watched_it_is_the_line_that_blocked_and_the_callback_is_on_the_loop(workers):
    def helper():
        time.sleep(0.2)

    async def handler():
        helper()

    async def main():
        sender, receiver = wl.channel()
        with wl.on_stall(0.1, lambda stall: sender.try_send((stall, threading.get_ident()))):
            wl.spawn(wl.timeout(60, handler()), "request")
            return await receiver.recv()

    stall, thread = wl.run(main(), workers=workers)
    assert (stall.task, stall.place, thread) == ("request", place(helper, 1), threading.get_ident())
    assert [call.split(" in ")[0] for call in stall.stack] == [place(handler, 1), place(helper, 1)]
    assert str(stall).startswith("request stalled for ")


def hold_the_gil():
    sum(range(20_000_000))
    time.sleep(0.012)


def call_a_frozen_module():
    list(map(os.path.exists, ["x"] * 300_000))


@needs_peeks
@pytest.mark.parametrize("block", [hold_the_gil, call_a_frozen_module])
def test_the_line_that_took_the_time_is_blamed_in_a_stall_and_in_a_trace(block):
    stalls = []
    with wl.on_stall(0.02, stalls.append), wl.trace.record() as recording:
        wl.run(wl.poll_fn(lambda cx: wl.Ready(block())))
    assert place(block, 1) in [stall.place for stall in stalls]
    assert place(block, 1) in [event.busy_at for event in recording.events]


def stall_of(block):
    stalls = []
    with wl.on_stall(0.1, stalls.append):
        wl.run(wl.poll_fn(lambda cx: wl.Ready(block())))
    return max(stalls, key=lambda stall: stall.seconds)


def test_no_line_is_named_if_none_took_over_half_of_the_step():
    def spread():
        time.sleep(0.1)
        time.sleep(0.1)
        time.sleep(0.1)

    stall = stall_of(spread)
    assert stall.seconds >= 0.3 and stall.place == ""


@pytest.mark.skipif(not HAS_GIL, reason="only a wait for the GIL carries a look into the next call")
@pytest.mark.parametrize("call_seconds", [0.010, 0.012, 0.014, 0.016])
def test_python_between_longer_c_calls_is_not_blamed_for_them(call_seconds):
    def alternate():
        for _ in range(20):
            began = now()
            while now() < began + 0.006: pass  # fmt: skip  # noqa: E701
            called = now()
            sum(range(count))
            spent[place(alternate, 3)] += called - began
            spent[place(alternate, 5)] += now() - called

    now, spent = time.perf_counter, {place(alternate, 3): 0, place(alternate, 5): 0}
    count = int(call_seconds / min(timeit.repeat("sum(range(100_000))", number=1)) * 100_000)
    blamed = stall_of(alternate).place
    # Load can stretch either line, so the one to name is the one that was measured.
    assert not blamed or spent[blamed] > 0.8 * max(spent.values())


def test_a_busy_thread_that_leaves_the_gil_free_is_not_said_to_hold_it():
    def hash_until_done():
        while not done.is_set():
            hashlib.sha256(data)

    def hold_the_gil_between_naps():
        for _ in range(5):
            sum(range(1_000_000))
            for _ in range(40):
                time.sleep(0.002)

    done, data = threading.Event(), bytes(20_000_000)
    hasher = threading.Thread(target=hash_until_done)
    hasher.start()
    try:
        stall = stall_of(hold_the_gil_between_naps)
    finally:
        done.set()
        hasher.join()
    # Load can delay a look as a held GIL would, but not most of them.
    assert stall.gil_seconds < stall.seconds / 2


def test_the_collectors_share_is_told_apart():
    def slow_collection(phase, details):
        if phase == "start":
            time.sleep(0.15)

    async def collect():
        gc.callbacks.append(slow_collection)
        gc.collect(0)
        gc.callbacks.remove(slow_collection)

    stalls = []
    with wl.on_stall(0.1, stalls.append), wl.trace.record() as recording:
        wl.run(collect())
    assert 0.15 <= stalls[0].gc_seconds <= stalls[0].seconds
    assert "collecting garbage" in str(stalls[0])
    assert "busy at the garbage collector" in str(recording)


def test_a_block_that_ends_in_its_stall_still_hears_of_it_and_of_no_later_one():
    async def main():
        stalls = []
        with wl.on_stall(0.02, stalls.append):
            time.sleep(0.04)
        await wl.spawn(blocks_and_ends())
        return [stall.coroutine.split(".")[-1] for stall in stalls]

    assert wl.run(main()) == ["main"]


def test_a_callback_that_fails_or_is_slow_is_no_stall_and_stops_nothing(reports):
    def callback(stall):
        time.sleep(0.12)
        raise KeyError(stall.coroutine)

    async def main():
        with wl.on_stall(0.1, callback):
            await wl.spawn(blocks_and_ends())
            await settle()

    wl.run(main())
    assert reports.pop().exc_info[1].args == ("blocks_and_ends",)


def test_only_the_last_few_are_kept():
    async def main():
        for number in range(17):
            await wl.spawn(wl.poll_fn(lambda cx: wl.Ready(time.sleep(0.101))), str(number))
        return wl.metrics()

    numbers = wl.run(main())
    assert numbers.stall_count >= 17 and len(numbers.stalls) == 16
    assert "0" not in [stall.task for stall in numbers.stalls]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="above zero"):
        wl.on_stall(0, print)
    with pytest.raises(TypeError, match="plain function"):
        wl.on_stall(1, blocks_and_ends)


@needs_fork
def test_left_on_for_good_it_survives_a_fork_on_both_sides():
    output = run_script(
        """
        import os, time, wakeloop as wl

        async def main():
            time.sleep(0.02)
            await wl.yield_now()
            time.sleep(0.2)

        wl.on_stall(0.1, lambda stall: print(stall.place, flush=True))
        if pid := os.fork():
            os.waitpid(pid, 0)
        wl.run(main())
        """,
        "-Werror",
    )
    assert output.split() == ["<string>:7"] * 2


@pytest.mark.parametrize("start", [wl.spawn, asyncio.Task])
@pytest.mark.parametrize("workers", [0, 1])
def test_each_hang_is_reported_once_while_it_lasts(start, workers):
    async def hangs():
        for _ in range(2):
            assert told.acquire(timeout=30)
            time.sleep(0.03)  # Time for a second report, which must not come.
            await asyncio.sleep(0)

    def tell(stall):
        if stall.task == "stuck":
            hangs_seen.append((stall, threading.get_ident()))
            told.release()

    async def main():
        with wl.on_hang(0.2, tell):
            await start(hangs(), name="stuck")

    told, hangs_seen = threading.Semaphore(0), []
    wl.run(main(), workers=workers)
    assert [stall.place for stall, _ in hangs_seen] == [place(hangs, 2)] * 2
    for stall, thread in hangs_seen:
        assert stall.seconds >= 0.2 and thread != threading.get_ident()


def test_a_hangs_callback_may_close_its_watcher_and_its_error_goes_to_the_loop():
    def close_and_fail(stall):
        watcher.close()
        told.set()
        raise ValueError(stall.coroutine)

    def stuck_callback():
        told.wait(30)

    async def main():
        nonlocal watcher
        loop, reported = asyncio.get_running_loop(), asyncio.Future()
        loop.set_exception_handler(lambda _, details: reported.set_result(details["exception"]))
        watcher = wl.on_hang(0.05, close_and_fail)
        loop.call_soon(stuck_callback)
        return await reported

    told, watcher = threading.Event(), None
    assert str(wl.run(main())).endswith("stuck_callback")


@needs_fork
def test_a_forked_worker_is_watched_for_hangs_from_its_first_step():
    assert (
        run_script("""
        import os, threading, wakeloop as wl

        async def main():
            print(told.wait(30), flush=True)

        told = threading.Event()
        wl.on_hang(0.01, lambda stall: told.set())
        if not os.fork():
            wl.run(main())
            os._exit(0)
        os.wait()
    """)
        == "True\n"
    )


def test_on_hang_checks_its_arguments():
    with pytest.raises(ValueError, match=r"on_hang\(\) needs a time above zero"):
        wl.on_hang(0, print)
    with pytest.raises(TypeError, match=r"on_hang\(\) needs a plain function"):
        wl.on_hang(1, blocks_and_ends)


def test_names_that_are_subclasses_of_str_do_not_stop_the_loop():
    class Text(str):
        pass

    async def handler():
        await blocks_and_waits()

    handler.__qualname__ = Text("renamed")
    handler.__code__ = handler.__code__.replace(co_filename=Text("plugin.py"))

    async def main():
        await wl.spawn(handler())
        return wl.metrics().stalls

    (stall,) = (stall for stall in wl.run(main()) if stall.coroutine == "renamed")
    assert stall.ended_at == place(blocks_and_waits, 2)

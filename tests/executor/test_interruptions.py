"""Ctrl-C and fork at awkward moments of an executor's life."""

import pytest
from lacks import needs_descriptor_list, needs_fork
from probes import Sleeper, in_a_group
from support import run_script

import wakeloop as wl


@pytest.mark.parametrize("moment", ["before", "after"])
def test_ctrl_c_while_workers_start_is_a_keyboard_interrupt(moment):
    output = run_script(f"""
        import threading, wakeloop as wl

        def start(thread, start=threading.Thread.start):
            if {moment!r} == "after":
                start(thread)
            raise KeyboardInterrupt

        threading.Thread.start = start
        try:
            wl.Executor(workers=2)
        except KeyboardInterrupt:
            print(threading.active_count())
    """)
    assert output == "1\n"


@needs_descriptor_list
@pytest.mark.parametrize("start", ["wl.spawn(wl.poll_fn(block))", "wl.spawn_blocking(block, None)"])
def test_ctrl_c_cuts_a_close_short_and_the_blocked_thread_ends_later(start):
    output = run_script(f"""
        import asyncio, gc, logging, os, signal, sys, threading, wakeloop as wl

        def block(cx):
            blocked.set()
            go_on.wait()
            return wl.Ready(None)

        async def interrupt_the_close():
            try:
                await wl.pending()
            finally:
                asyncio.get_running_loop().call_later(0.1, signal.raise_signal, signal.SIGINT)

        async def main():
            {start}
            wl.spawn_local(interrupt_the_close())
            await blocked.wait()
            await wl.yield_now()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        logging.basicConfig(stream=sys.stdout)
        blocked, go_on, descriptors = wl.Event(), threading.Event(), os.listdir("/dev/fd")
        try:
            wl.run(main(), workers=2)
        except KeyboardInterrupt:
            go_on.set()
        for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
            thread.join()
        gc.collect()
        print(os.listdir("/dev/fd") == descriptors)
    """)
    assert output == "True\n"


def test_a_close_that_was_interrupted_in_its_last_instants_is_finished_by_the_next(monkeypatch):
    def interrupt(loop):
        monkeypatch.undo()
        raise KeyboardInterrupt

    executor = wl.Executor()
    monkeypatch.setattr(type(executor._loop), "_close_core", interrupt)
    with pytest.raises(KeyboardInterrupt):
        executor.close()
    executor.close()
    with pytest.raises(RuntimeError, match="closed"):
        executor._loop.call_soon(int)


@needs_fork
def test_a_child_forked_on_a_worker_ends_once_it_has_closed_the_executor():
    output = run_script("""
        import os, signal, wakeloop as wl

        async def fork():
            if pid := os.fork():
                return sender.try_send(os.waitpid(pid, 0)[1])
            signal.alarm(20)
            executor.close()

        sender, receiver = wl.channel()
        with wl.Executor(workers=1) as executor:
            executor.spawn(fork())
            print(receiver.recv_blocking())
    """)
    assert output == "0\n"


def test_closing_waits_for_workers_by_waker():
    async def main():
        for _ in range(20):
            await wl.spawn(wl.yield_now())

    with wl.trace.record() as recording:
        for _ in range(10):
            wl.run(main(), workers=2)
    polls = [e for e in recording.events if e.kind == "poll" and e.task == "Executor"]
    assert 10 <= len(polls) < 100


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "place",
    [
        "wl.spawn(wl.sleep(0.001)).call_when_done(leave)",
        "(nap := wl.sleep(0.001)).poll(wl.Context(wl.Waker.from_fn(leave)))",
    ],
    ids=["hook", "waker"],
)
def test_an_exit_where_no_caller_can_take_it_ends_the_run(place, workers):
    output = run_script(f"""
        import sys, wakeloop as wl

        def leave(*_):
            sys.exit(7)

        async def work():
            try:
                {place}
                await wl.pending()
            finally:
                print("task")

        async def main():
            await wl.spawn(work())

        try:
            wl.run(main(), workers={workers})
        except SystemExit as request:
            print(request.code)
    """)
    assert output == "task\n7\n"


def test_ctrl_c_in_a_child_does_not_come_again_to_cut_the_close_short():
    async def interrupt():
        raise KeyboardInterrupt

    async def main():
        wl.spawn(sleeper.run())
        await in_a_group(interrupt())

    sleeper = Sleeper()
    with pytest.raises(KeyboardInterrupt):
        wl.run(main())
    assert sleeper.cleaned_up


def test_collecting_a_closed_executor_runs_no_code_that_could_lose_a_ctrl_c():
    output = run_script("""
        import gc, sys, wakeloop as wl

        gc.collect()
        gc.disable()
        with wl.Executor() as executor:
            executor.block_on(wl.yield_now())
        executor.ring, calls = executor, []
        del executor
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        found = gc.collect()
        sys.setprofile(None)
        print(found > 0, [code.co_qualname for code in calls])
    """)
    assert output == "True []\n"

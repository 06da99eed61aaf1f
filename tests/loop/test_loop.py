import asyncio
import concurrent.futures
import contextlib
import gc
import logging
import math
import os
import signal
import socket
import sys
import threading
import time
import weakref

import pytest
from lacks import beside_the_selector_loop, needs_signals
from sockets import HOST, tcp_pair, turns
from support import KILLED, PYTHON_CODE, descriptor_limit, run_script

import wakeloop as wl
from wakeloop.loop.event_loop import EventLoop

# Callbacks and timers.


def test_stop_ends_the_batch_and_keeps_newer_callbacks(loop):
    ran = []
    loop.call_soon(loop.stop)
    loop.call_soon(loop.call_soon, ran.append, "next")
    loop.call_soon(ran.append, "same")
    loop.run_forever()
    assert ran == ["same"]
    loop.stop()
    loop.run_forever()
    assert ran == ["same", "next"]


def test_an_interrupt_keeps_the_rest_of_the_batch(loop):
    ran = []
    loop.call_soon(sys.exit)
    loop.call_soon(ran.append, "kept")
    with pytest.raises(SystemExit):
        loop.run_forever()
    assert ran == []
    loop.run_until_complete(asyncio.sleep(0))
    assert ran == ["kept"]


async def test_the_exception_handler_sees_a_callbacks_error_as_the_current_one(loop):
    seen = loop.create_future()
    loop.set_exception_handler(lambda _, details: seen.set_result((details, sys.exception())))
    loop.call_soon(divmod, 1, 0)
    details, current = await seen
    assert details["message"].startswith("Exception in callback divmod(")
    assert current is details["exception"]
    assert sys.exception() is None


async def test_a_timer_is_never_early(loop):
    for delay in 0.0001, 0.0014, 0.003:
        start = time.monotonic()
        await asyncio.sleep(delay)
        assert time.monotonic() - start >= delay - 1e-9


async def test_huge_delays_stay_pending_and_cancelling_frees_the_arguments(loop):
    argument = asyncio.Event()
    reference = weakref.ref(argument)
    timers = [loop.call_later(delay, pytest.fail, argument) for delay in (2**63, 1e300, math.inf)]
    del argument
    await asyncio.sleep(0.001)
    for timer in timers:
        timer.cancel()
    assert reference() is None


async def test_timers_follow_a_replaced_time_method(loop):
    loop.time = lambda: time.monotonic() + 1e6
    fired = loop.create_future()
    loop.call_at(loop.time() + 0.001, fired.set_result, "at")
    assert await fired == "at"
    assert loop.call_later(5, pytest.fail).when() > time.monotonic() + 1e6


@pytest.mark.parametrize("base", [EventLoop, asyncio.SelectorEventLoop])
def test_a_subclass_sees_the_calls_that_it_overrides(base):
    seen = []

    class Watching(base):
        def call_at(self, *args, **options):
            seen.append("timer")
            return super().call_at(*args, **options)

        def create_task(self, *args, **options):
            seen.append("task")
            return super().create_task(*args, **options)

    with contextlib.closing(Watching()) as loop:
        loop.run_until_complete(asyncio.sleep(0.001))
    assert seen == ["task", "timer"]


@beside_the_selector_loop
def test_a_closed_loop_refuses_work(loop):
    closed = type(loop)()
    closed.close()
    for method, *args in [
        ("call_soon", print),
        ("call_soon_threadsafe", print),
        ("call_later", 1, print),
        ("add_reader", 0, print),
        ("run_in_executor", None, print),
        ("run_forever",),
    ]:
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            getattr(closed, method)(*args)
    assert closed.remove_reader(0) is False


def test_a_dropped_loop_warns_and_is_freed(loop):
    gc.collect()  # After a collection midway, the loop's sockets could be finalized before it.
    dropped = type(loop)()
    dropped.call_later(100, dropped.stop)
    reference = weakref.ref(dropped)
    with pytest.warns(ResourceWarning, match="unclosed event loop"):
        del dropped
        gc.collect()
    assert reference() is None


# Debug mode.


async def test_debug_mode_refuses_calls_from_other_threads(loop):
    loop.set_debug(True)
    with pytest.raises(RuntimeError, match="Non-thread-safe"):
        await asyncio.to_thread(loop.call_soon, pytest.fail)


async def test_debug_mode_names_a_slow_task(loop, caplog):
    loop.set_debug(True)
    loop.slow_callback_duration = 0
    with caplog.at_level(logging.WARNING, "asyncio"):
        await loop.create_task(asyncio.sleep(0), name="dawdler")
    assert any("Executing <Task" in line and "dawdler" in line for line in caplog.messages)


# Descriptors.


@beside_the_selector_loop
async def test_a_reader_can_be_removed_by_its_closed_socket(loop):
    near, far = tcp_pair()
    with far:
        loop.add_reader(near, pytest.fail)
        near.close()
        assert loop.remove_reader(near) is True
        with pytest.raises(ValueError, match="Invalid file descriptor"):
            loop.remove_reader(near)


@beside_the_selector_loop
async def test_the_loop_keeps_a_readers_file_alive(loop):
    near, far = tcp_pair()
    reference = weakref.ref(near)
    loop.add_reader(near, pytest.fail)
    del near
    with far, reference() as near:
        loop.remove_reader(near)
    del near
    assert reference() is None


@beside_the_selector_loop
async def test_a_reader_removed_earlier_in_the_same_turn_does_not_run(loop):
    near, far = tcp_pair()
    with near, far:
        far.send(b"x")
        loop.add_reader(near, pytest.fail)
        loop.call_soon(loop.remove_reader, near)
        await turns()
        assert loop.remove_reader(near) is False


@beside_the_selector_loop
async def test_a_cancelled_sock_recv_leaves_the_data(loop):
    near, far = tcp_pair()
    with near, far:
        reading = loop.create_task(loop.sock_recv(near, 16))
        await turns()
        far.send(b"kept")
        reading.cancel()
        await turns()
        assert await loop.sock_recv(near, 16) == b"kept"


@beside_the_selector_loop
async def test_a_refused_connection_names_the_address(loop):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        address = deaf.getsockname()  # On macOS it refuses only once it is closed.
    with pytest.raises(ConnectionRefusedError, match=f"Connect call failed.*{HOST}"):
        await loop.create_connection(asyncio.Protocol, *address)


@beside_the_selector_loop
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is silent when a backlog is full")
async def test_a_cancelled_connect_leaves_no_writer_behind(loop):
    with (
        socket.create_server((HOST, 0), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
        socket.socket() as sock,
    ):
        sock.setblocking(False)
        connecting = loop.create_task(loop.sock_connect(sock, listener.getsockname()))
        await turns(1)
        connecting.cancel()
        await asyncio.wait([connecting])
        assert connecting.cancelled()
        assert loop.remove_writer(sock) is False


@beside_the_selector_loop
async def test_a_connect_on_one_machine_lets_other_callbacks_run(loop):
    with socket.create_server((HOST, 0)) as listener, socket.socket() as sock:
        sock.setblocking(False)
        loop.call_soon((other := asyncio.Event()).set)
        await loop.sock_connect(sock, listener.getsockname())
        assert other.is_set()


@beside_the_selector_loop
async def test_debug_mode_refuses_a_blocking_socket(loop):
    loop.set_debug(True)
    with socket.socket() as sock:
        for call in loop.sock_recv(sock, 1), loop.sock_connect(sock, (HOST, 1)):
            with pytest.raises(ValueError, match="non-blocking"):
                await call


@pytest.mark.parametrize("debug", [False, True])
async def test_a_cancelled_sock_recv_leaves_the_bytes_and_the_descriptor_free(our_loop, debug):
    our_loop.set_debug(debug)
    for _ in range(3):  # The later pairs take the numbers of the first, which epoll may still have.
        near, far = socket.socketpair()
        with near, far:
            near.setblocking(False)
            for is_cancelled in (False, True, False):
                receiving = our_loop.create_task(our_loop.sock_recv(near, 9))
                await turns()
                far.send(b"kept")
                if is_cancelled:
                    receiving.cancel()
                    await asyncio.wait([receiving])
                    our_loop.add_reader(near, (readable := asyncio.Event()).set)
                    await readable.wait()
                    our_loop.remove_reader(near)
                assert await (our_loop.sock_recv(near, 9) if is_cancelled else receiving) == b"kept"


# Signals, threads and children.


@needs_signals
async def test_a_signal_handler_runs_on_the_loop(loop):
    caught = loop.create_future()
    loop.add_signal_handler(signal.SIGUSR1, caught.set_result, "caught")
    threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGUSR1)).start()
    assert await caught == "caught"
    assert loop.remove_signal_handler(signal.SIGUSR1)


async def test_a_child_is_fed_read_and_reaped(loop):
    pipe = asyncio.subprocess.PIPE
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1]); sys.exit(3)"
    child = await asyncio.create_subprocess_exec(*PYTHON_CODE, code, stdin=pipe, stdout=pipe)
    data = bytes(range(256)) * 1200
    assert await child.communicate(data) == (data[::-1], None)
    assert child.returncode == 3


async def test_a_job_goes_to_the_pool_that_is_named_or_set(loop):
    def pool(name):
        return concurrent.futures.ThreadPoolExecutor(thread_name_prefix=name)

    loop.set_default_executor(pool("default"))
    with pool("named") as named:
        assert (await loop.run_in_executor(named, threading.current_thread)).name == "named_0"
    assert (await loop.run_in_executor(None, threading.current_thread)).name == "default_0"


async def in_a_thread():
    await asyncio.to_thread(time.sleep, 0.02)


async def in_dns():
    await asyncio.get_running_loop().getaddrinfo(HOST, 0, type=socket.SOCK_STREAM)


async def in_a_child():
    nap = "import time; time.sleep(0.02)"
    child = await asyncio.create_subprocess_exec(*PYTHON_CODE, nap, stdout=asyncio.subprocess.PIPE)
    await child.communicate()


async def in_the_pools_shutdown():
    wl.spawn_blocking(int)
    await asyncio.get_running_loop().shutdown_default_executor()


@pytest.mark.parametrize("wait", [in_a_thread, in_dns, in_a_child, in_the_pools_shutdown])
def test_a_virtual_timeout_does_not_outrun_real_work(wait):
    async def main():
        async with asyncio.timeout(60):
            await wait()
        await asyncio.sleep(3600)
        return asyncio.get_running_loop().time()

    assert wl.run(main(), clock="virtual") == 3600


def test_a_virtual_timeout_still_ends_the_wait_for_a_child_that_hangs():
    async def main():
        child = await asyncio.create_subprocess_exec(*PYTHON_CODE, "import time; time.sleep(1000)")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child.wait(), 0.02)
        child.kill()
        return await child.wait(), asyncio.get_running_loop().time()

    assert wl.run(main(), clock="virtual") == (KILLED, 0.02)


# What is refused.


def test_nest_asyncio_is_refused_before_it_changes_the_class():
    with pytest.raises(ValueError, match="not re-entrant"):
        EventLoop.run_forever = lambda self: self._run_once()
    assert wl.run(asyncio.sleep(0, "unharmed")) == "unharmed"


@pytest.mark.parametrize("name", ["futures._get_loop", "Handle._run"])
def test_a_python_without_a_private_name_is_refused_at_import(name):
    output = run_script(f"""
        import asyncio
        del asyncio.{name}
        try:
            import wakeloop
        except ImportError as error:
            print(error)
    """)
    assert "does not support Python" in output
    assert name.split(".")[-1] in output


async def test_a_cycle_that_a_callback_makes_through_its_own_handle_is_collected(loop):
    class Box:
        def keep_handle(self):
            self.handle = self.weak_handle()

    box = Box()
    box.weak_handle = weakref.ref(loop.call_soon(box.keep_handle))
    box = weakref.ref(box)
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    gc.collect()
    assert box() is None


@beside_the_selector_loop
async def test_every_ready_descriptor_comes_before_a_timer_that_is_due(loop):
    seen, timer = set(), loop.create_future()
    with descriptor_limit(4000), contextlib.ExitStack() as stack:
        ready, _ = map(stack.enter_context, socket.socketpair())
        for _ in range(1500):
            copy = stack.enter_context(ready.dup())
            loop.add_writer(copy, seen.add, copy)
            stack.callback(loop.remove_writer, copy)
        loop.call_later(0, lambda: timer.set_result(len(seen)))
        assert await timer == 1500

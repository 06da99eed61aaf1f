"""What only Windows has, and how what it lacks is refused. `loop` is also asyncio's own."""

import asyncio
import os
import signal
import socket
import sys

import pytest
from sockets import Recorder
from support import run_script

import wakeloop as wl

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="this platform is not Windows")


async def test_signal_handlers_and_unix_sockets_are_not_implemented(loop):
    with pytest.raises(NotImplementedError):
        loop.add_signal_handler(signal.SIGINT, print)
    with pytest.raises(NotImplementedError):
        loop.remove_signal_handler(signal.SIGINT)
    with pytest.raises(NotImplementedError):
        await loop.create_unix_server(Recorder, "socket")
    with pytest.raises(NotImplementedError):
        await loop.create_unix_connection(Recorder, "socket")


async def test_our_own_unix_sockets_are_refused_too(our_loop):
    for start in wl.net.UnixListener.bind, wl.net.UnixStream.connect:
        with pytest.raises(NotImplementedError, match="use TCP"):
            await start("socket")


async def test_only_a_socket_can_be_watched(our_loop, tmp_path):
    with (tmp_path / "file").open("wb") as file:
        with pytest.raises(OSError) as refusal:
            our_loop.add_reader(file, print)
        assert refusal.value.winerror == 10038
        with pytest.raises(OSError, match="open descriptor"):
            wl.net.AsyncFd(file)


async def test_a_socket_that_is_closed_while_watched_is_reported_once(our_loop):
    calls = asyncio.Queue()
    with socket.create_server(("127.0.0.1", 0)) as sock:
        number = sock.fileno()
        our_loop.add_reader(number, calls.put_nowait, None)
    await calls.get()
    await asyncio.sleep(0.01)
    assert calls.empty() and our_loop.remove_reader(number)


def test_a_named_pipe_carries_bytes_both_ways(loop):
    class Echo(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            self.transport.write(data.upper())
            self.transport.close()

    async def main():
        address = rf"\\.\pipe\wakeloop-{os.getpid()}-{id(loop)}"
        (server,) = await loop.start_serving_pipe(Echo, address)
        await asyncio.sleep(0)
        transport, client = await loop.create_pipe_connection(Recorder, address)
        transport.write(b"hello")
        await client.lost
        server.close()
        return client.data

    assert loop.run_until_complete(main()) == b"HELLO"


def test_a_loop_closes_while_a_pipe_is_being_read_and_leaves_no_thread():
    output = run_script("""
        import asyncio, sys, threading, wakeloop as wl

        async def main():
            code = "import time; print(flush=True); time.sleep(100)"
            child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdout=-1)
            await child.stdout.readline()  # A venv's launcher, killed sooner, leaves Python behind.
            return child

        child = wl.run(main())
        print([thread.name.split("-")[1] for thread in threading.enumerate()[1:]])
        child.kill()
    """)
    assert output == "['waitpid']\n"


def test_ctrl_c_is_sent_to_the_running_loop_and_then_to_whoever_had_it():
    async def wakeup_descriptor():
        found = signal.set_wakeup_fd(-1)
        signal.set_wakeup_fd(found)
        return found == asyncio.get_running_loop()._csock.fileno()

    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno())
        try:
            assert wl.run(wakeup_descriptor())
        finally:
            assert signal.set_wakeup_fd(before) == writer.fileno()


def test_closed_loops_leave_no_handle():
    output = run_script("""
        import contextlib, gc, os, wakeloop as wl

        def open_handles():
            gc.collect()
            count = 0
            for handle in range(4, 2048, 4):
                with contextlib.suppress(OSError):
                    os.get_handle_inheritable(handle)
                    count += 1
            return count

        async def main():
            near, far = wl.net.UnixStream.pair()
            with near, far:
                await wl.join(near.read(1), far.write_all(b"x"))

        wl.run(main())
        before = open_handles()
        for _ in range(5):
            wl.run(main())
        print(before > 3, open_handles() - before)
    """)
    assert output == "True 0\n"

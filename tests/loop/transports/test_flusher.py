"""Which writes are corked, and that they leave whatever the program does next."""

import asyncio
import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest
from corking import (
    REQUEST,
    RESPONSE,
    busy_loop,
    flusher_threads,
    is_set,
    receive_exactly,
    unsent,
    until_pushed,
)
from lacks import needs_unsent_count
from sockets import HOST, BufferedRecorder, Recorder, connect, tcp_pair, turns
from support import ROOT

import wakeloop as wl
from wakeloop.loop.transports.flusher import has_corked_writes, hold_flusher

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux corks"),
    needs_unsent_count,
]

POST = b"POST / HTTP/1.1\r\nHost: 9\r\n%b\r\n\r\n"


@contextlib.asynccontextmanager
async def connection(factory=Recorder, opening=REQUEST):
    transport, protocol, far = await connect(factory)
    with far:
        await hear_from(far, transport, opening)
        async with busy_loop() as corks:
            yield transport, far, corks
        transport.close()
        await protocol.lost


@contextlib.asynccontextmanager
async def tls_connection(contexts):
    def serve():
        pair[0].settimeout(30)
        return contexts[1].wrap_socket(pair[0], server_side=True)

    pair = list(tcp_pair())
    (transport, protocol), far = await asyncio.gather(
        asyncio.get_running_loop().create_connection(
            Recorder, sock=pair.pop(), ssl=contexts[0], server_hostname="localhost"
        ),
        asyncio.to_thread(serve),
    )
    with far:
        await hear_from(far, transport)  # This comes after the session tickets.
        async with busy_loop() as corks:
            yield transport, far, corks
    await protocol.lost


@pytest.fixture(params=["plain", "buffered", "tls"])
def any_connection(request, contexts):
    if request.param == "tls":
        return tls_connection(contexts)
    return connection(BufferedRecorder if request.param == "buffered" else Recorder)


async def hear_from(far, transport, data=REQUEST):
    protocol = transport.get_protocol()
    protocol.data.clear()
    far.sendall(data)
    await protocol.until(lambda: len(protocol.data) == len(data))
    await until_pushed()


def block_until_the_flusher_has_pushed():
    hold_flusher(False)
    while has_corked_writes():
        time.sleep(0.001)
    hold_flusher(True)


# Which writes.


@pytest.mark.parametrize("method", ["write", "writelines"])
async def test_a_response_is_corked_until_the_peer_next_sends(our_loop, any_connection, method):
    async with any_connection as (transport, far, corks):
        for _ in range(2):
            assert not corks(transport, b"no HTTP", method)
            assert corks(transport, RESPONSE, method)
            await until_pushed()
            assert corks(transport, b"its body", method)
            await hear_from(far, transport)


async def test_a_response_is_not_corked_while_the_request_is_still_coming(our_loop, any_connection):
    steps = [
        (POST % b"Content-Length: 12" + b"first", False),
        (b"second", False),
        (b"!", True),
        (POST % b"content-length:2" + b"ok", True),
        (REQUEST + POST % b"content-length: 5" + b"GET", False),
        (b" /" + REQUEST * 30, True),
        (POST % (b"content-length: %d" % (len(REQUEST) + 1)), False),
        (REQUEST, False),
    ]
    async with any_connection as (transport, far, corks):
        for data, is_whole in steps:
            await hear_from(far, transport, data)
            assert corks(transport) == is_whole, data


async def test_a_response_is_not_corked_before_any_request(our_loop):
    async with connection(opening=b"") as (transport, far, corks):
        assert not corks(transport)
        await hear_from(far, transport)
        assert corks(transport)


@pytest.mark.parametrize(
    "data",
    [
        b"?",
        b"POST /",
        REQUEST[:-1],
        REQUEST[:-2],
        REQUEST + b"more",
        b"CONNECT host:22 HTTP/1.1\r\n\r\n",
        POST % b"Transfer-Encoding: chunked",
        POST % b"content-length: 1x",
        POST % b"content-length:",
        POST % (b"content-length: " + b"9" * 30),
        POST % b"content-length: 1\r\ncontent-length: 1" + b"!",
        POST % b"one: 1\n",
        POST % (b"cookie: " + b"x" * 9000),
    ],
    ids=lambda data: repr(data[-30:]),
)
async def test_no_response_is_corked_once_input_was_not_understood(our_loop, any_connection, data):
    async with any_connection as (transport, far, corks):
        assert corks(transport)
        for piece in data, REQUEST:
            await hear_from(far, transport, piece)
            assert not corks(transport)


@pytest.mark.parametrize(
    "head", [b"HTTP/1.1 101 Switching Protocols\r\n\r\n", b"CONNECT host:80 HTTP/1.1\r\n\r\n"]
)
async def test_nothing_is_corked_once_another_protocol_has_begun(our_loop, head):
    async with connection() as (transport, far, corks):
        transport.write(head + REQUEST)
        for message in REQUEST, RESPONSE, REQUEST:
            await hear_from(far, transport)
            assert not corks(transport, message)


async def test_a_request_is_corked_only_after_a_first_exchange(our_loop, any_connection):
    async with any_connection as (transport, far, corks):
        await hear_from(far, transport)
        assert not corks(transport, REQUEST)
        assert not corks(transport, b"its body")
        await hear_from(far, transport)
        assert corks(transport, REQUEST)


@pytest.mark.parametrize(
    "data",
    [
        b"HTTP/1.1 100 Continue\r\n\r\n",
        b"HTTP/1.1 101 Switching Protocols\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nserver: ours\r\nConnection: Close\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n",
        b"HTTP/1.1 2",
        b"HTTP/1.1 is a protocol\r\n",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"GET some-key-in-redis\r\n",
        b"A" * 10_000,
        RESPONSE + bytes(40_000),
    ],
    ids=lambda data: repr(data[:24]),
)
async def test_these_are_sent_at_once(our_loop, data):
    async with connection() as (transport, far, corks):
        transport.write(REQUEST)
        await hear_from(far, transport)
        assert not corks(transport, data)


async def test_only_the_head_can_say_that_a_close_follows(our_loop):
    async with connection() as (transport, _, corks):
        assert corks(transport, bytearray(RESPONSE + b"connection: close\r\n"))


async def test_a_lone_client_gets_each_write_at_once(our_loop):
    async with connection() as (transport, _, corks):
        assert corks(transport)
        await until_pushed()
        for _ in range(3):
            assert not corks(transport, alone=True)
            assert not corks(transport, b"its body", alone=True)


async def test_a_loop_with_nothing_else_to_do_sends_at_once(our_loop):
    async with connection() as (transport, _, corks):
        await asyncio.sleep(0.001)
        for _ in range(10):
            assert not corks(transport, idle=True)


async def test_a_connection_with_unread_input_sends_at_once(our_loop):
    async with connection() as (transport, far, corks):
        far.send(b"heartbeat")
        select.select([transport._sock_fd], [], [], 30)
        assert not corks(transport)


async def test_a_socket_that_the_program_holds_is_never_corked(our_loop):
    near, far = tcp_pair()
    transport, protocol = await our_loop.create_connection(Recorder, sock=near)
    with far:
        await hear_from(far, transport)
        async with busy_loop() as corks:
            assert not corks(transport)
        transport.close()
        await protocol.lost


async def test_a_peer_in_this_process_gets_each_write_at_once(our_loop):
    pair = list(tcp_pair())
    sender, protocol = await our_loop.create_connection(Recorder, sock=pair.pop())
    asker, receiver = await our_loop.create_connection(Recorder, sock=pair.pop())
    asker.write(REQUEST)
    await protocol.until(lambda: protocol.data)
    async with busy_loop() as corks:
        assert not corks(sender)
    sender.close()
    await asyncio.gather(protocol.lost, receiver.lost)


def test_nothing_is_corked_under_a_virtual_clock():
    async def main():
        async with connection() as (transport, _, corks):
            return corks(transport)

    assert not wl.run(main(), clock="virtual")


# How they leave.


@pytest.mark.parametrize("debug", [False, True])
async def test_a_corked_write_leaves_while_the_loop_is_blocked(our_loop, any_connection, debug):
    our_loop.set_debug(debug)
    async with any_connection as (transport, far, corks):
        assert corks(transport)
        assert unsent(transport) and not transport.get_write_buffer_size()
        block_until_the_flusher_has_pushed()
        assert receive_exactly(far, len(RESPONSE)) == RESPONSE


@pytest.mark.parametrize("take", [lambda sock: sock.fileno(), lambda sock: sock.dup().close()])
async def test_taking_the_descriptor_pushes_and_ends_corking(our_loop, take):
    async with connection() as (transport, _, corks):
        sock = transport.get_extra_info("socket")
        assert corks(transport)
        take(sock)
        assert not unsent(transport)
        assert not corks(transport)


@pytest.mark.parametrize("ending", ["close", "abort", "write_eof"])
async def test_ending_a_connection_pushes_at_once(our_loop, ending):
    async with connection() as (transport, _, corks):
        assert corks(transport)
        getattr(transport, ending)()
        assert not unsent(transport)


async def test_sendfile_takes_the_socket_from_the_flusher(our_loop, tmp_path):
    (path := tmp_path / "file").write_bytes(b"file")
    async with connection() as (transport, far, corks):
        assert corks(transport)
        with path.open("rb") as file:
            await our_loop.sendfile(transport, file)
        assert receive_exactly(far, len(RESPONSE) + 4) == RESPONSE + b"file"


@pytest.mark.parametrize("corked", [False, True])
@pytest.mark.parametrize("no_delay", [False, True])
async def test_a_programs_socket_options_stay_as_it_set_them(our_loop, corked, no_delay):
    async with connection() as (transport, _, corks):
        sock = transport.get_extra_info("socket")
        assert corks(transport)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, no_delay)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, corked)
        assert corks(transport)
        await turns()
        assert is_set(sock, socket.TCP_CORK) == corked
        assert is_set(sock, socket.TCP_NODELAY) == no_delay


async def test_there_is_one_flusher_which_blocks_signals_and_ends_when_idle(our_loop):
    async with connection() as (transport, _, corks):
        assert corks(transport)
        block_until_the_flusher_has_pushed()
        (thread,) = flusher_threads()
        status = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGUSR1:
            assert int(status["SigBlk"], 16) >> number - 1 & 1
        while flusher_threads():
            await asyncio.sleep(0.05)
        assert corks(transport)
        block_until_the_flusher_has_pushed()


# In a process of its own.


def run_writer(body, **environment):
    """Run `body` with a `transport` to this process. Returns what came, and what it printed."""
    source = textwrap.dedent("""
        import asyncio, os, sys, warnings
        import wakeloop
        from corking import *

        async def main():
            writer = await connect_to_parent()
            transport = writer.transport
            async with busy_loop() as corks:
        {}
            writer.close()

        wakeloop.run(main(), debug=False)
    """).format(textwrap.indent(textwrap.dedent(body), 8 * " "))

    def ask_each():
        with contextlib.suppress(OSError):  # The listener has been shut down.
            while True:
                peers.append(stack.enter_context(listener.accept()[0]))
                peers[-1].sendall(REQUEST)

    with socket.create_server((HOST, 0)) as listener, contextlib.ExitStack() as stack:
        peers, asker = [], threading.Thread(target=ask_each)
        asker.start()
        stack.callback(asker.join)
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        path = os.pathsep.join([str(ROOT / "tests/helpers"), *sys.path])
        environment |= {"PORT": str(listener.getsockname()[1]), "PYTHONPATH": path}
        result = subprocess.run(
            [sys.executable, "-W", "error", "-c", source],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return receive_exactly(peers[0], -1), result.stdout


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.execv('/bin/true', ['true'])"])
def test_a_corked_write_outlives_its_process(ending):
    assert run_writer(f"assert corks(transport)\n{ending}") == (RESPONSE, "")


def test_a_fork_finds_no_thread_and_nothing_corked_and_both_sides_cork_again():
    received, _ = run_writer("""
        async def in_the_child():
            writer = await connect_to_parent()
            async with busy_loop() as corks:
                assert corks(writer.transport)
                hold_flusher(False)
                while has_corked_writes():
                    pass
                os._exit(len(flusher_threads()) != 1)

        for _ in range(10):
            assert corks(transport)
            if not (child := os.fork()):
                wakeloop.run(in_the_child())
            assert not unsent(transport) and not flusher_threads()
            assert os.waitpid(child, 0)[1] == 0
    """)
    assert received == RESPONSE * 10


@pytest.mark.parametrize(
    ("setting", "corked"), [("0", "False False"), ("", "False True"), ("all", "True True")]
)
def test_the_environment_says_which_protocols_are_corked(setting, corked):
    body = """
        other = corks(transport, b"+OK")
        await until_pushed()
        print(other, corks(transport))
    """
    assert run_writer(body, WAKELOOP_FLUSHER=setting) == (b"+OK" + RESPONSE, f"{corked}\n")


def test_a_mistyped_setting_is_refused():
    with pytest.raises(AssertionError, match="WAKELOOP_FLUSHER is 'off'"):
        run_writer("pass", WAKELOOP_FLUSHER="off")


def test_writes_go_at_once_if_the_flusher_cannot_start():
    received, output = run_writer("""
        from thread_limit import allow_no_c_thread

        allow_no_c_thread()
        print(corks(transport), corks(transport), unsent(transport), flusher_threads(), flush=True)
        os._exit(0)
    """)
    assert (received, output) == (RESPONSE * 2, "False False 0 []\n")

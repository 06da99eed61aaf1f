"""A write is in the kernel when it returns, on a loop that has much else to do."""

import asyncio
import contextlib
import os
import select
import socket

import pytest
from lacks import skip_stock_loop_on_windows
from sockets import (
    MORE_THAN_A_SOCKET_HOLDS,
    Recorder,
    connect,
    read_to_end,
    reset,
    send_behind,
    tcp_pair,
    turns,
)

CROWD = 20


@contextlib.asynccontextmanager
async def crowd(answer):
    """Connections that are all spoken to in one turn, and each call `answer(transport)`."""

    class Answering(Recorder):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, data):
            answer(self.transport)

    connections = [await connect(Answering) for _ in range(CROWD)]
    for _, _, far in connections:
        far.send(b"?")
    try:
        yield connections
    finally:
        for transport, _, far in connections:
            transport.close()
            far.close()
        await turns()


@pytest.mark.parametrize("ending", ["close", "abort", "write_eof"])
async def test_what_was_written_arrives_before_the_end(loop, ending):
    skip_stock_loop_on_windows(loop, "sends one piece in a turn")

    def answer(transport):
        changing = bytearray(b"body")
        transport.write(b"head ")
        transport.writelines([changing, memoryview(b" and")])
        changing[:] = b"XXXX"
        for _ in range(2000):
            transport.write(b".")
        getattr(transport, ending)()

    async with crowd(answer) as connections:
        for _, _, far in connections:
            assert await read_to_end(far) == b"head body and" + b"." * 2000


async def test_a_large_write_follows_the_small_ones_before_it(loop):
    large = os.urandom(MORE_THAN_A_SOCKET_HOLDS)

    def answer(transport):
        transport.write(b"first")
        transport.write(large)
        transport.write(b"last")
        transport.close()

    async with crowd(answer) as connections:
        for _, _, far in connections:
            assert await read_to_end(far) == b"first" + large + b"last"


async def test_a_write_through_the_descriptor_comes_after_the_transports(loop):
    def answer(transport):
        transport.write(b"one ")
        send_behind(transport._sock_fd, b"two")
        transport.close()

    async with crowd(answer) as connections:
        for _, _, far in connections:
            assert await read_to_end(far) == b"one two"


async def test_a_socket_that_the_program_has_kept_can_be_shut_down_after_a_write(loop):
    near, far = tcp_pair()
    kept, _ = await loop.create_connection(Recorder, sock=near)

    def answer(transport):
        if not kept.is_closing():
            kept.write(b"request")
            near.shutdown(socket.SHUT_WR)
            kept.close()

    async with crowd(answer):
        assert await read_to_end(far) == b"request"


async def test_what_resume_writing_writes_on_a_closing_transport_arrives(loop):
    class Tail(Recorder):
        def resume_writing(self):
            transport.write(b"tail")

    async def keep_the_loop_busy():
        while True:
            for _, _, other in connections:
                other.send(b"?")
            await asyncio.sleep(0)

    transport, _, far = await connect(Tail)
    transport.set_write_buffer_limits(high=1000, low=0)
    async with crowd(id) as connections:
        busy = asyncio.create_task(keep_the_loop_busy())
        transport.write(bytes(MORE_THAN_A_SOCKET_HOLDS))
        transport.close()
        received = await read_to_end(far)
        busy.cancel()
    assert received == bytes(MORE_THAN_A_SOCKET_HOLDS) + b"tail"


async def test_a_send_that_fails_is_seen_inside_write(loop):
    closing = []

    def answer(transport):
        far = next(far for near, _, far in connections if near is transport)
        reset(far)
        transport.write(b"to nobody")
        closing.append(transport.is_closing())

    async with crowd(answer) as connections:
        await turns()
    assert closing == [True] * CROWD


@pytest.mark.parametrize("method", ["write", "writelines"])
async def test_a_unix_socket_has_each_write_at_once(loop, method):
    near, far = socket.socketpair()
    transport, _ = await loop.create_connection(Recorder, sock=near)
    del near
    far.setblocking(False)
    loop.call_soon(int)
    getattr(transport, method)(b"x" if method == "write" else [b"x"])
    assert select.select([far], [], [], 0)[0]
    transport.close()
    assert await read_to_end(far) == b"x"

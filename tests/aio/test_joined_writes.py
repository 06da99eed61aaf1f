"""Small writes that wakeloop joins: a busy turn's at its end, and a quiet step's in the kernel."""

import asyncio
import contextlib
import contextvars
import os
import socket
import struct
import time

import pytest
from sockets import MORE_THAN_A_SOCKET_HOLDS, Recorder, connect, read_to_end, tcp_pair, turns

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


def has_arrived(sock):
    with contextlib.suppress(BlockingIOError):
        return sock.recv(1 << 20, socket.MSG_PEEK)
    return b""


@pytest.mark.parametrize("ending", ["close", "abort", "write_eof"])
async def test_what_was_written_arrives_before_the_end(loop, ending):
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


async def test_the_buffer_looks_empty_and_the_socket_can_be_written_next(loop):
    sizes = []

    def answer(transport):
        transport.write(b"one ")
        sizes.append(transport.get_write_buffer_size())
        transport.write(b"two ")
        os.write(transport.get_extra_info("socket").fileno(), b"three")
        transport.close()

    async with crowd(answer) as connections:
        for _, _, far in connections:
            assert await read_to_end(far) == b"one two three"
    assert sizes == [0] * CROWD


@pytest.mark.parametrize(
    "use",
    [
        lambda sock: sock.shutdown(socket.SHUT_WR),
        lambda sock: sock.fileno(),
        lambda sock: sock.dup().close(),
        lambda sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    ],
)
async def test_using_a_socket_that_was_asked_for_earlier_comes_after_the_writes(loop, use):
    arrived = []

    def answer(transport):
        sock = transport.get_extra_info("socket")
        transport.write(b"bye")
        use(sock)
        arrived.extend(has_arrived(far) for near, _, far in connections if near is transport)

    async with crowd(answer) as connections:
        await turns()
    assert arrived == [b"bye"] * CROWD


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


async def test_writes_have_gone_by_the_next_turn(loop):
    seen = []

    def answer(transport):
        transport.write(b"reply")
        far = next(far for near, _, far in connections if near is transport)
        loop.call_soon(lambda: seen.append(has_arrived(far)))

    async with crowd(answer) as connections:
        await turns()
    assert seen == [b"reply"] * CROWD


async def test_slow_steps_do_not_hold_replies_up(loop):
    arrived = []

    def answer(transport):
        arrived.append(sum(bool(has_arrived(far)) for _, _, far in connections))
        transport.write(b"reply")
        time.sleep(0.005)

    async with crowd(answer) as connections:
        await turns()
    assert arrived == list(range(CROWD))


def test_writes_go_even_if_the_turn_is_interrupted(loop):
    answered, connections, finished = [], [], asyncio.Event()

    def answer(transport):
        transport.write(b"reply")
        answered.append(transport)
        if len(answered) == 5:
            raise SystemExit

    async def serve():
        async with crowd(answer) as opened:
            connections.extend(opened)
            await finished.wait()

    serving = loop.create_task(serve())
    with pytest.raises(SystemExit):
        loop.run_forever()
    assert sum(has_arrived(far) == b"reply" for _, _, far in connections) == 5
    finished.set()
    loop.run_until_complete(serving)


async def test_a_send_that_fails_loses_the_connection_in_the_writers_context(loop):
    writer, contexts = contextvars.ContextVar("writer"), []

    def answer(transport):
        protocol, far = next(rest for near, *rest in connections if near is transport)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        far.close()
        protocol.connection_lost = lambda error: contexts.append((writer.get(), type(error)))
        writer.set("writer")
        transport.write(b"to nobody")

    async with crowd(answer) as connections:
        await turns()
    assert contexts == [("writer", ConnectionResetError)] * CROWD


async def test_a_busy_turn_holds_writes_and_a_quiet_one_does_not(our_loop):
    at_once = []

    def answer(transport):
        transport.write(b"reply")
        far = next(far for near, _, far in connections if near is transport)
        at_once.append(bool(has_arrived(far)))

    our_loop.set_debug(False)
    async with crowd(answer) as connections:
        await turns()
        assert not at_once[0]
        await asyncio.sleep(0.001)
        transport, _, far = connections[0]
        far.recv(100)
        answer(transport)
        assert at_once[-1]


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


async def test_a_busy_loop_calms_down(our_loop):
    async with crowd(id) as connections:
        for _ in range(20):
            for _, _, far in connections:
                far.send(b"?")
            await asyncio.sleep(0)
        await turns(8)
        transport, _, far = connections[0]
        transport.write(b"at once")
        assert has_arrived(far) == b"at once"


async def writer_of_pairs():
    """A quiet connection whose last step wrote twice, so that a lone write looks like a first."""
    transport, protocol, far = await connect()
    transport.write(b"head")
    transport.write(b"body")
    await turns()
    assert far.recv(100) == b"headbody"
    return transport, protocol, far


@pytest.mark.parametrize("count", [1, 2, 3])
async def test_a_quiet_steps_writes_have_gone_by_the_next_step(loop, count):
    transport, _, far = await writer_of_pairs()
    seen = []
    loop.call_soon(lambda: [transport.write(b"x") for _ in range(count)])
    loop.call_soon(lambda: seen.append(has_arrived(far)))
    await turns()
    assert seen == [b"x" * count]
    transport.close()
    await read_to_end(far)


@pytest.mark.parametrize(
    "ask", [lambda near: near.get_extra_info("socket"), lambda near: near.get_write_buffer_size()]
)
async def test_asking_about_the_socket_sends_a_lone_write(loop, ask):
    transport, _, far = await writer_of_pairs()
    transport.write(b"lone")
    ask(transport)
    assert has_arrived(far) == b"lone"
    transport.close()
    await read_to_end(far)


@pytest.mark.skipif(not hasattr(socket, "TCP_CORK"), reason="only Linux joins a step's writes")
async def test_a_steps_writes_share_a_packet_once_it_has_shown_the_habit(our_loop):
    our_loop.set_debug(False)
    transport, _, far = await writer_of_pairs()
    transport.write(b"head")
    assert not has_arrived(far)
    transport.write(b"body")
    assert has_arrived(far) == b"headbody"
    transport.close()
    await read_to_end(far)


@pytest.mark.skipif(not hasattr(socket, "TCP_CORK"), reason="needs TCP_CORK")
async def test_a_programs_own_cork_is_left_in(loop):
    transport, _, far = await writer_of_pairs()
    sock = transport.get_extra_info("socket")
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    transport.write(b"lone")
    await turns()
    assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CORK)
    transport.close()
    assert await read_to_end(far) == b"lone"

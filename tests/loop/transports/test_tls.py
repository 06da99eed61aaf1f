import array
import asyncio
import random
import socket
import ssl
import tracemalloc

import pytest
from sockets import MORE_THAN_A_SOCKET_HOLDS, BufferedRecorder, Recorder, tcp_pair, turns

PAYLOAD = random.Random(2).randbytes(600_000)


async def secure_pair(contexts, receiver=Recorder):
    """The protocols of a client, and of the server that it sends to."""
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    (_, client), (_, server) = await asyncio.gather(
        loop.create_connection(Recorder, sock=near, ssl=contexts[0], server_hostname="localhost"),
        loop.connect_accepted_socket(receiver, far, ssl=contexts[1]),
    )
    return client, server


@pytest.mark.parametrize(
    "receiver", [Recorder, BufferedRecorder, lambda: BufferedRecorder(1 << 20)]
)
async def test_records_of_every_size_arrive_and_then_the_end(loop, contexts, receiver):
    client, server = await secure_pair(contexts, receiver)
    expected = b""
    for size in 1, 999, 1000, 1001, 16384, 16385, len(PAYLOAD):
        client.transport.write(PAYLOAD[:size])
        client.transport.writelines([bytearray(b"a"), memoryview(b"b")])
        expected += PAYLOAD[:size] + b"ab"
        await server.until(lambda expected=expected: len(server.data) >= len(expected))
    client.transport.write(b"last")
    client.transport.close()
    assert await asyncio.gather(client.lost, server.lost) == [None, None]
    assert server.data == expected + b"last"
    assert server.calls == ["made", "eof", "lost"]


async def test_a_paused_reader_pauses_the_writer_and_loses_nothing(loop, contexts):
    client, server = await secure_pair(contexts)
    server.transport.pause_reading()
    expected = bytearray()
    while "pause" not in client.calls:
        client.transport.write(data := bytearray(PAYLOAD))
        expected += data
        data.clear()
        await turns()
    assert server.data == b""
    server.transport.resume_reading()
    await server.until(lambda: len(server.data) >= len(expected))
    client.transport.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == expected
    assert client.calls[:3] == ["made", "pause", "resume"]


LARGE = PAYLOAD * 10


async def test_a_large_write_pauses_its_protocol_only_behind_another(loop, contexts):
    """So a program may write, drain and only then read, against a peer that echoes."""
    client, server = await secure_pair(contexts)
    server.transport.pause_reading()
    client.transport.write(LARGE)
    await turns(20)
    assert (client.calls, client.transport.get_write_buffer_size()) == (["made"], 0)
    client.transport.write(b"small")
    assert client.calls == ["made"]
    client.transport.write(LARGE)
    assert client.calls == ["made", "pause"]
    assert len(LARGE) < client.transport.get_write_buffer_size() < len(LARGE) * 1.01
    received_at_resume = loop.create_future()
    client.resume_writing = lambda: received_at_resume.set_result(len(server.data))
    server.transport.resume_reading()
    assert await received_at_resume <= len(LARGE)
    client.transport.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == LARGE + b"small" + LARGE


@pytest.mark.parametrize("inside_tls", [False, True])
@pytest.mark.parametrize("is_reading", [False, True])
@pytest.mark.parametrize("count", [1, 3])
async def test_closing_sends_the_rest_of_large_writes(
    our_loop, contexts, inside_tls, is_reading, count
):
    client, server = await secure_pair(contexts)
    if inside_tls:
        client.transport, server.transport = await asyncio.gather(
            our_loop.start_tls(client.transport, client, contexts[0], server_hostname="localhost"),
            our_loop.start_tls(server.transport, server, contexts[1], server_side=True),
        )
    if not is_reading:
        client.transport.pause_reading()
    for _ in range(count):
        client.transport.writelines([LARGE, b"", b"small"])
    client.transport.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == (LARGE + b"small") * count


async def test_a_large_write_outlasts_a_peer_that_has_stopped_sending(loop, contexts):
    client, server = await secure_pair(contexts)
    client.transport.write(LARGE)
    server.transport.get_extra_info("socket").shutdown(socket.SHUT_WR)
    await asyncio.gather(client.lost, server.lost)
    assert server.data == LARGE


async def test_a_corrupt_record_ends_the_connection_with_an_ssl_error(loop, contexts):
    client, server = await secure_pair(contexts)
    with client.transport.get_extra_info("socket").dup() as raw:
        raw.send(b"\x17\x03\x03\x00\x20" + bytes(32))
    assert isinstance(await server.lost, ssl.SSLError)
    await client.lost
    assert server.data == b""


async def test_an_error_in_the_protocol_is_reported(loop, contexts):
    class Failing(Recorder):
        def data_received(self, data):
            raise ZeroDivisionError

    reports = []
    loop.set_exception_handler(lambda _, details: reports.append(details["message"]))
    client, server = await secure_pair(contexts, Failing)
    client.transport.write(b"x")
    assert isinstance(await server.lost, ZeroDivisionError)
    await client.lost
    assert reports == ["Fatal error on SSL protocol"]


async def test_start_tls_works_inside_tls(loop, contexts):
    client, server = await secure_pair(contexts)
    inner, _ = await asyncio.gather(
        loop.start_tls(client.transport, client, contexts[0], server_hostname="localhost"),
        loop.start_tls(server.transport, server, contexts[1], server_side=True),
    )
    inner.write(PAYLOAD)
    await server.until(lambda: len(server.data) >= len(PAYLOAD))
    inner.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == PAYLOAD


async def test_an_idle_connection_has_no_buffer_of_its_own(our_loop, contexts):
    pairs = [await secure_pair(contexts)]
    tracemalloc.start()
    pairs.append(await secure_pair(contexts))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    for client, server in pairs:
        client.transport.close()
        await asyncio.gather(client.lost, server.lost)
    assert size < 100_000


async def upgraded_pair(contexts, receiver=Recorder):
    """As `secure_pair`, by way of `start_tls`."""
    loop, (near, far) = asyncio.get_running_loop(), tcp_pair()
    _, client = await loop.create_connection(Recorder, sock=near)
    _, server = await loop.connect_accepted_socket(receiver, far)
    client.transport, server.transport = await asyncio.gather(
        loop.start_tls(client.transport, client, contexts[0], server_hostname="localhost"),
        loop.start_tls(server.transport, server, contexts[1], server_side=True),
    )
    return client, server


class Offering(Recorder, asyncio.BufferedProtocol):
    """Offers a buffer whose slices are copies, or whose items are not bytes."""

    def __init__(self, space, pauses):
        super().__init__()
        self.space, self.pauses = space, pauses

    def get_buffer(self, size_hint):
        return self.space

    def buffer_updated(self, count):
        self.data_received(bytes(self.space)[:count])
        if self.pauses:
            self.transport.pause_reading()
            asyncio.get_running_loop().call_soon(self.transport.resume_reading)


@pytest.mark.parametrize("pair", [secure_pair, upgraded_pair])
@pytest.mark.parametrize("space", [bytearray(100), array.array("I", [0] * 25)])
@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_any_buffer_gets_every_byte_of_a_burst(
    our_loop, contexts, pair, space, pauses, ending
):
    client, server = await pair(contexts, lambda: Offering(space, pauses))
    server.transport.write(b"after the session tickets")
    await client.until(lambda: client.data)
    for start in range(0, 3000, 30):
        client.transport.write(PAYLOAD[start : start + 30])
    getattr(client.transport, ending)()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == PAYLOAD[:3000]


@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize("resumes_first", [False, True])
async def test_a_buffer_gets_every_byte_that_came_with_the_end_while_it_was_paused(
    our_loop, contexts, pauses, resumes_first
):
    client, server = await secure_pair(contexts, lambda: Offering(bytearray(100), pauses))
    server.transport.write(b"after the session tickets")
    await client.until(lambda: client.data)
    server.transport.pause_reading()
    tls = server.transport._ssl_protocol
    if resumes_first:  # In the very turn that finds the end.
        see_end = tls.eof_received
        tls.eof_received = lambda: server.transport.resume_reading() or see_end()
    client.transport.write(PAYLOAD[:3050])
    client.transport.abort()
    while not tls._eof_received:
        await turns()
    server.transport.resume_reading()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == PAYLOAD[:3050]


async def test_an_empty_buffer_is_an_error_and_not_the_end(our_loop, contexts):
    our_loop.set_exception_handler(lambda *_: None)
    client, server = await secure_pair(contexts, lambda: Offering(bytearray(), False))
    client.transport.write(b"x")
    assert "empty buffer" in str(await server.lost)
    await client.lost


@pytest.mark.parametrize("inside_tls", [False, True])
async def test_start_tls_while_writing_is_paused_resumes_the_protocol_once(
    our_loop, contexts, inside_tls
):
    if inside_tls:
        client, server = await secure_pair(contexts)
    else:
        near, far = tcp_pair()
        _, client = await our_loop.create_connection(Recorder, sock=near)
        _, server = await our_loop.connect_accepted_socket(Recorder, far)
    size = 0
    while "pause" not in client.calls:
        client.transport.write(bytes(MORE_THAN_A_SOCKET_HOLDS))
        size += MORE_THAN_A_SOCKET_HOLDS

    async def upgrade_server():
        # The server takes the plain bytes and no more, as if its protocol had framed them.
        await server.until(lambda: len(server.data) >= size)
        upgrade = asyncio.ensure_future(
            our_loop.start_tls(server.transport, server, contexts[1], server_side=True)
        )
        hello = bytes(server.data[size:])
        del server.data[:]
        await turns(2)
        if hello:
            tls = server.transport.get_protocol()
            tls.get_buffer(-1)[: len(hello)] = hello
            tls.buffer_updated(len(hello))
        return await upgrade

    upgrade = our_loop.start_tls(client.transport, client, contexts[0], server_hostname="localhost")
    secure, _ = await asyncio.gather(upgrade, upgrade_server())
    await client.until(lambda: "resume" in client.calls)
    secure.write(b"secret")
    secure.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == b"secret"
    assert client.calls[:3] == ["made", "pause", "resume"]
    assert client.calls.count("resume") == 1


async def test_a_hello_that_reached_a_streams_buffer_is_not_lost(our_loop, contexts):
    near, far = tcp_pair()
    reader, writer = await asyncio.open_connection(sock=near)

    async def serve(reader, writer):
        await reader.readline()
        while not reader._buffer:
            await asyncio.sleep(0)
        await writer.start_tls(contexts[1])
        writer.write(b"secret")
        writer.close()

    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(), serve)
    await our_loop.connect_accepted_socket(lambda: protocol, far)
    writer.write(b"STARTTLS\n")
    await writer.start_tls(contexts[0], server_hostname="localhost")
    assert await reader.read() == b"secret"
    writer.close()
    await writer.wait_closed()

import asyncio
import contextlib
import random
import select
import ssl
import tracemalloc

import pytest
from sockets import BufferedRecorder, Recorder, tcp_pair, turns

trustme = pytest.importorskip("trustme")

PAYLOAD = random.Random(2).randbytes(600_000)


@pytest.fixture(scope="module")
def contexts():
    authority = trustme.CA()
    client = ssl.create_default_context()
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(client)
    authority.issue_cert("localhost").configure_cert(server)
    return client, server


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


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize("ask", ["close", "get_write_buffer_size"])
async def test_closing_or_asking_sends_what_a_busy_turn_has_held(loop, contexts, ask, upgraded):
    near, far = tcp_pair()
    accepting = asyncio.ensure_future(loop.connect_accepted_socket(Recorder, far, ssl=contexts[1]))
    name = {"server_hostname": "localhost"}
    if upgraded:
        plain, client = await loop.create_connection(Recorder, sock=near)
        transport = await loop.start_tls(plain, client, contexts[0], **name)
    else:
        transport, client = await loop.create_connection(
            Recorder, sock=near, ssl=contexts[0], **name
        )
    _, server = await accepting

    with contextlib.ExitStack() as stack:
        for _ in range(20):
            always_ready, _ = map(stack.enter_context, tcp_pair())
            loop.add_writer(always_ready, int)
            stack.callback(loop.remove_writer, always_ready)
        await turns()
        transport.write(b"bye")
        getattr(transport, ask)()
        assert select.select([far], [], [], 1)[0]
    transport.close()
    await asyncio.gather(client.lost, server.lost)
    assert server.data == b"bye"

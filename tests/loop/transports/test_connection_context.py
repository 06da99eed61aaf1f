"""A connection has one context. What a task has set never reaches it through the transport."""

import asyncio
import contextvars
import os
import socket
import sys

import pytest
from lacks import needs_polled_pipes
from sockets import (
    HOST,
    MORE_THAN_A_SOCKET_HOLDS,
    Recorder,
    connect,
    read_to_end,
    tcp_pair,
    turns,
)

user = contextvars.ContextVar("user", default="nobody")


class Watcher(Recorder):
    def __init__(self):
        super().__init__()
        self.users = {}

    def note(self, call):
        self.users[call] = user.get()
        super().note(call)

    def data_received(self, data):
        self.note("data")

    def datagram_received(self, data, address):
        self.note("data")


class Subclass(socket.socket):
    pass


async def as_a_request(action):
    async def request():
        user.set("caller")
        action()

    await asyncio.create_task(request())


# Each gives a protocol, a function that sends to it, and one that closes the far end.


async def tcp(loop, contexts):
    _, protocol, far = await connect(Watcher)
    return protocol, far.send, far.close


async def socket_subclass(loop, contexts):
    near, far = tcp_pair()
    _, protocol = await loop.create_connection(Watcher, sock=Subclass(fileno=near.detach()))
    return protocol, far.send, far.close


async def tls(loop, contexts, upgraded=False):
    near, far = tcp_pair()
    accepting = asyncio.ensure_future(loop.connect_accepted_socket(Recorder, far, ssl=contexts[1]))
    name = {"server_hostname": "localhost"}
    if upgraded:
        plain, protocol = await loop.create_connection(Watcher, sock=near)
        user.set("upgrader")
        protocol.transport = await loop.start_tls(plain, protocol, contexts[0], **name)
    else:
        _, protocol = await loop.create_connection(Watcher, sock=near, ssl=contexts[0], **name)
    peer, _ = await accepting
    return protocol, peer.write, peer.abort


async def start_tls(loop, contexts):
    return await tls(loop, contexts, upgraded=True)


async def pipe(loop, contexts):
    near, far = os.pipe()
    _, protocol = await loop.connect_read_pipe(Watcher, open(near, "rb", 0))  # noqa: SIM115
    return protocol, lambda data: os.write(far, data), lambda: os.close(far)


async def udp(loop, contexts):
    if sys.version_info < (3, 12):
        pytest.skip("a datagram transport cannot pause")
    transport, protocol = await loop.create_datagram_endpoint(Watcher, local_addr=(HOST, 0))
    far = socket.socket(type=socket.SOCK_DGRAM)
    far.connect(transport.get_extra_info("sockname"))
    return protocol, far.send, far.close


@pytest.mark.parametrize(
    "kind",
    [tcp, socket_subclass, tls, start_tls, pytest.param(pipe, marks=needs_polled_pipes), udp],
)
async def test_reading_resumes_in_the_connections_context(our_loop, contexts, kind):
    user.set("opener")
    protocol, send, close = await kind(our_loop, contexts)
    protocol.transport.pause_reading()
    send(b"the next request")
    await turns()
    await as_a_request(protocol.transport.resume_reading)
    await protocol.until(lambda: "data" in protocol.calls)
    protocol.transport.close()
    close()
    await protocol.lost
    await turns()
    assert protocol.users["data"] == "opener"


async def test_writing_resumes_and_the_connection_ends_in_its_own_context(our_loop):
    user.set("opener")
    transport, protocol, far = await connect(Watcher)
    await as_a_request(lambda: transport.write(bytes(MORE_THAN_A_SOCKET_HOLDS)))
    reading = asyncio.create_task(read_to_end(far))
    while transport.get_write_buffer_size():
        await asyncio.sleep(0)
    await as_a_request(transport.close)
    await reading
    expected = {"made": "opener", "pause": "caller", "resume": "opener", "lost": "opener"}
    assert protocol.users == expected


async def test_what_a_protocol_sets_stays_with_its_connection(our_loop):
    class Setting(Watcher):
        def connection_made(self, transport):
            super().connection_made(transport)
            user.set("protocol")

    for _ in range(2):
        _, protocol, far = await connect(Setting)
        with far:
            far.send(b"x")
        await protocol.lost
        assert (protocol.users["made"], protocol.users["data"]) == ("nobody", "protocol")
    assert user.get() == "nobody"

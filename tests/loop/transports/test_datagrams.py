import asyncio
import errno
import socket
import sys

import pytest
from lacks import needs_icmp
from sockets import HOST
from support import run_script


class Inbox(asyncio.DatagramProtocol):
    def __init__(self):
        self.queue = asyncio.Queue()

    def datagram_received(self, data, address):
        self.queue.put_nowait((data, address))

    def error_received(self, error):
        self.queue.put_nowait(error)


@pytest.fixture
def endpoint(loop):
    """Makes a transport, the queue of what it receives, and its address."""
    transports = []

    async def make(**options):
        transport, inbox = await loop.create_datagram_endpoint(Inbox, **options)
        transports.append(transport)
        return transport, inbox.queue, transport.get_extra_info("sockname")

    yield make
    for transport in transports:
        transport.close()


@pytest.fixture(params=[HOST, "::1"])
def host(request):
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        if request.param != HOST:
            pytest.skip("there is no IPv6 loopback")
    return request.param


async def test_each_datagram_comes_with_its_own_senders_address(loop, endpoint, host):
    server, inbox, address = await endpoint(local_addr=(host, 0))
    clients = [await endpoint(remote_addr=address[:2]) for _ in range(2)]
    for client, answers, sender in clients[0], clients[0], clients[1], clients[0]:
        client.sendto(bytes(60_000))
        assert await inbox.get() == (bytes(60_000), sender)
        for data, to in (b"a", sender), (b"b", sender[:2]), (bytearray(b"c"), sender):
            server.sendto(data, to)
            assert await answers.get() == (data, address)


async def test_an_empty_datagram_is_delivered(loop, endpoint):
    _, inbox, address = await endpoint(local_addr=(HOST, 0))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"", address)
        assert (await inbox.get())[0] == b""


async def test_a_name_is_looked_up_and_a_connected_endpoint_refuses_others(loop, endpoint):
    server, inbox, address = await endpoint(local_addr=(HOST, 0))
    server.sendto(b"by name", ("localhost", address[1]))
    assert await inbox.get() == (b"by name", address)
    client, _, other = await endpoint(remote_addr=address)
    with pytest.raises(ValueError, match="Invalid address"):
        client.sendto(b"astray", other)


@needs_icmp
async def test_errors_reach_the_protocol_and_leave_the_endpoint_open(loop, endpoint):
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind((HOST, 0))
        peer.connect(peer.getsockname())  # It keeps its port, and refuses all others.
        client, inbox, _ = await endpoint(remote_addr=peer.getsockname())
        client.sendto(bytes(70_000))
        assert (await inbox.get()).errno == errno.EMSGSIZE
        client.sendto(b"refused")
        refusal = ConnectionResetError if sys.platform == "win32" else ConnectionRefusedError
        assert isinstance(await inbox.get(), refusal)
        assert not client.is_closing()


async def burst(loop, react):
    """Has 50 numbered datagrams waiting, and calls `react(transport, number)` for each."""

    class Reacting(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            react(transport, data[0])

    transport, _ = await loop.create_datagram_endpoint(Reacting, local_addr=(HOST, 0))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for number in range(50):
            sender.sendto(bytes([number]), transport.get_extra_info("sockname"))
    return transport


@pytest.mark.parametrize("how", ["call_soon", "call_soon_threadsafe", "future"])
async def test_what_a_datagram_schedules_runs_before_the_next_is_read(loop, how):
    events = []

    def react(transport, number):
        events.append(number)
        if number == 20 and how == "future":
            future = loop.create_future()
            future.add_done_callback(lambda _: events.append("callback"))
            future.set_result(None)
        elif number == 20:
            getattr(loop, how)(events.append, "callback")
        elif number == 49:
            transport.close()
            done.set()

    done = asyncio.Event()
    await burst(loop, react)
    await done.wait()
    assert events == [*range(21), "callback", *range(21, 50)]


async def test_a_timer_that_is_due_waits_for_one_datagram_only(loop):
    events, done = [], asyncio.Event()

    def react(transport, number):
        events.append(number)
        if number == 20:
            loop.call_at(loop.time(), events.append, "timer")
        elif number == 49:
            transport.close()
            done.set()

    await burst(loop, react)
    await done.wait()
    assert events == [*range(22), "timer", *range(22, 50)]


@pytest.mark.parametrize("how", ["close", "abort", "pause_reading"])
async def test_no_datagram_is_read_once_the_protocol_has_had_enough(loop, how):
    numbers, done = [], asyncio.Event()

    def react(transport, number):
        numbers.append(number)
        if number == 20:
            getattr(transport, how)()
            loop.call_later(0.01, done.set)

    transport = await burst(loop, react)
    # Early in 3.11 it inherits a `pause_reading` that only raises.
    if getattr(type(transport), how, None) in (None, asyncio.ReadTransport.pause_reading):
        transport.close()
        pytest.skip("this Python's datagram transport cannot pause")
    await done.wait()
    transport.close()
    assert numbers == list(range(21))


def test_no_datagram_is_read_after_stop(loop):
    numbers = []

    def react(transport, number):
        numbers.append(number)
        if number == 20:
            loop.stop()

    transport = loop.run_until_complete(burst(loop, react))
    loop.run_forever()
    transport.close()
    assert numbers == list(range(21))


def test_an_audit_hook_sees_each_datagram_and_can_stop_it():
    output = run_script("""
        import asyncio, socket, sys, wakeloop

        class Printing(asyncio.DatagramProtocol):
            error_received = print

        def audit(event, args):
            if event == "socket.sendto":
                targets.append(args[1])
                if len(targets) == 1:
                    raise PermissionError("refused")

        async def main():
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_datagram_endpoint(Printing, ("127.0.0.1", 0))
            transport.sendto(b"first", peer.getsockname())
            transport.sendto(b"second", peer.getsockname())
            transport.close()

        targets, peer = [], socket.socket(type=socket.SOCK_DGRAM)
        peer.bind(("127.0.0.1", 0))
        sys.addaudithook(audit)
        wakeloop.run(main())
        print(peer.recv(9), targets == [peer.getsockname()] * 2)
    """)
    assert output == "refused\nb'second' True\n"

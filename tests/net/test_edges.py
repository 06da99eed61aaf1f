"""No byte is lost, or goes astray, where a stream begins TLS, closes or runs short."""

import errno
import gc
import random
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from certificates import CLIENT, SERVER
from lacks import needs_fork, needs_memory_limit, needs_resets
from probes import NOBODY, started
from sockets import block_until_input, reset, tcp_pair
from streams import LARGE, connected, read_to_end
from support import run_script, settle

import wakeloop as wl
from wakeloop.net import TcpListener, TcpStream, UnixStream, linger

REPLY = bytes(range(256)) * 200


async def slow_pair(layers):
    """A client that takes little at a time, and a server whose kernel holds all of REPLY."""
    with await TcpListener.bind("127.0.0.1", 0) as listener:
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.connect(listener.local_address)
        client, (server, _) = TcpStream(sock), await listener.accept()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)
    for _ in range(layers):
        client, server = await wl.join(
            client.start_tls(CLIENT, "localhost"), server.start_tls(SERVER)
        )
    return client, server


# Closing.


@pytest.mark.parametrize("layers", [0, 1, 2])
@pytest.mark.parametrize("keeps_sending", [False, True])
def test_a_close_delivers_the_reply_though_input_is_unread(run, layers, keeps_sending):
    async def main():
        client, server = await slow_pair(layers)
        with client:
            await client.write_all(b"the start of an upload")
            block_until_input(server)
            await server.write_all(REPLY)
            server.close()
            assert server.fileno() == -1
            if keeps_sending:
                await client.write_all(LARGE)
            assert await read_to_end(client) == (REPLY, True)

    run(main())


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_a_close_delivers_the_reply_though_input_is_left_in_the_streams_buffer(run, layers):
    async def main():
        client, server = await slow_pair(layers)
        with client:
            await client.write_all(b"GET\nPING\n")
            await server.read_until(b"\n")
            await server.write_all(REPLY)
            server.close()
            await client.write_all(b"PING\n")
            assert await read_to_end(client) == (REPLY, True)

    run(main())


only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it asks what is undelivered")


@only_on_linux
@pytest.mark.parametrize("layers", [0, 1])
def test_a_close_delivers_the_reply_though_a_read_came_after_it(run, layers):
    async def main():
        client, server = await slow_pair(layers)
        with client:
            await client.write_all(b"PING\nPING\n")
            await server.write_all(REPLY)
            await server.read_until(b"\n")
            server.close()
            await client.write_all(b"PING\n")
            assert await read_to_end(client) == (REPLY, True)

    run(main())


@only_on_linux
@pytest.mark.parametrize("peer_reads", [True, False])
def test_the_end_of_a_run_waits_a_while_for_undelivered_bytes(monkeypatch, peer_reads):
    async def main():
        client, server = await slow_pair(0)
        await client.write_all(b"hello")
        block_until_input(server)
        await server.write_all(REPLY)
        server.close()
        clients.append(client)

    async def ping_and_read():
        await clients[0].write_all(b"ping")
        return await clients[0].read_exact(len(REPLY))

    def look(connection, real=linger.is_delivering):
        if (is_delivering := real(connection)) and peer_reads and not replies:
            replies.append(pool.submit(wl.run, ping_and_read()))
        return is_delivering

    clients, replies = [], []
    monkeypatch.setattr(linger, "is_delivering", look)
    monkeypatch.setattr(linger, "SECONDS_TO_DELIVER", 10_000 if peer_reads else 0.05)
    with ThreadPoolExecutor() as pool:
        wl.run(main())
    with clients[0]:
        assert [reply.result() for reply in replies] == ([REPLY] if peer_reads else [])


def test_a_close_halfway_through_a_download_stops_the_download():
    async def main():
        client, server = await slow_pair(0)
        with server, pytest.raises(ConnectionError):
            await client.write_all(b"request")
            await server.write_all(REPLY)
            await client.read(1)
            client.close()
            for _ in range(10):
                await server.write_all(LARGE)

    wl.run(main())


def test_closing_a_stream_that_never_wrote_leaves_the_input_to_another_holder():
    near, far = socket.socketpair()
    with far, near.dup() as other:
        far.sendall(b"for the other")
        block_until_input(other)
        UnixStream(near).close()
        assert other.recv(99) == b"for the other"


@needs_resets
def test_every_kind_of_stream_knows_its_peer_after_a_reset():
    async def main():
        with await TcpListener.bind("127.0.0.1", 0) as listener:
            address = listener.local_address
            for layers, side in [(0, 0), (0, 1), (1, 0), (1, 1)]:
                (server, _), client = await wl.join(listener.accept(), TcpStream.connect(*address))
                if layers:
                    client, server = await wl.join(
                        client.start_tls(CLIENT, "localhost"), server.start_tls(SERVER)
                    )
                near, far = (client, server) if side else (server, client)
                name = far.local_address
                reset(socket.socket(fileno=socket.dup(far.fileno())))
                far.close()
                with near:
                    await read_to_end(near)
                    assert near.peer_address == name

    wl.run(main())


def test_a_shutdown_after_the_peers_clean_end_is_no_error_where_the_system_refuses_it():
    class AsOnMacOs(socket.socket):
        def shutdown(self, how):
            raise OSError(errno.ENOTCONN, "Socket is not connected")

    near, far = tcp_pair()
    far.close()
    with TcpStream(AsOnMacOs(fileno=near.detach())) as stream:
        assert wl.run(stream.shutdown()) is None


@pytest.mark.parametrize("ending", ["dropped", "closed after the peer"])
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_tls_write_whose_bytes_drained_by_themselves_is_not_owed(ending):
    async def main():
        near, far = UnixStream.pair()
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        near, far = await wl.join(near.start_tls(SERVER), far.start_tls(CLIENT, "localhost"))
        with far:
            await far.read_exact(await near.write(LARGE))
        if ending == "dropped":
            del near
            gc.collect()
        else:
            near.close()

    wl.run(main())


# Starting TLS.


@pytest.mark.parametrize("layers", [0, 1])
def test_a_stream_that_was_given_to_start_tls_neither_sends_nor_takes(layers):
    async def main():
        async with connected(layers) as (old, far):
            await far.write_all(b"plain")
            read = old.read_exact(5)
            taken, waiting = await read, await started(old.read(1))
            client, server = await wl.join(
                old.start_tls(CLIENT, "localhost"), far.start_tls(SERVER)
            )
            with client, server:
                await server.write_all(b"secret")
                assert not read.put_back(taken)
                for attempt in (
                    lambda: waiting,
                    lambda: old.read(1),
                    lambda: old.write(b"x"),
                    lambda: old.write_all(b"x"),
                    lambda: old.write_buffered(b"x"),
                    lambda: old.start_tls(SERVER),
                    old.shutdown,
                ):
                    with pytest.raises(RuntimeError, match="use the TlsStream"):
                        await attempt()
                assert await client.read(99) == b"secret"

    wl.run(main())


def test_tls_does_not_start_in_the_middle_of_a_write():
    async def main():
        async with connected(0) as (near, _):
            writing = await started(near.write_all(LARGE))
            with pytest.raises(RuntimeError, match="during a write"):
                await near.start_tls(SERVER)
            with pytest.raises(OSError):
                await writing

    wl.run(main())


# Running short.


@needs_fork
@needs_memory_limit
def test_no_read_follows_one_that_ran_out_of_memory():
    output = run_script("""
        import os, resource, socket
        import wakeloop as wl

        near, far = socket.socketpair()
        if not os.fork():
            near.close()
            try:
                while True:
                    far.sendall(bytes(1 << 20))
            finally:
                os._exit(0)

        async def main():
            with wl.net.UnixStream(near) as stream:
                pages = int(open("/proc/self/statm").read().split()[0])
                resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**25, -1))
                for size in 1 << 40, 1:
                    try:
                        await stream.read_exact(size)
                    except (MemoryError, OSError) as error:
                        print(repr(error))

        wl.run(main())
    """)
    first, second = output.splitlines()
    assert first == "MemoryError()" and "a MemoryError cut a read short" in second


class Flood(wl.Future):
    """Polls `operation`, and keeps the most that `measure` has grown by in one poll."""

    def __init__(self, operation, measure):
        self.operation, self.measure, self.most = operation, measure, 0

    def poll(self, cx):
        before = self.measure()
        outcome = self.operation.poll(cx)
        self.most = max(self.most, self.measure() - before)
        return outcome


@pytest.mark.parametrize("method", ["read_exact", "read_until", "write_all", "flush"])
def test_one_poll_moves_only_its_share_however_fast_the_peer_is(method):
    """The peer runs inside each call into OpenSSL, so the socket is never empty or full."""
    size, moved, piece = 8 << 20, 0, bytes(16384)

    class Eager(type(SERVER).sslobject_class):
        def read(self, *args):
            nonlocal moved
            data = super().read(*args)
            moved += len(data)
            pump(far.write(piece) if moved < size else far.write(b"\n"))
            return data

        def write(self, data):
            nonlocal moved
            count = super().write(data[: len(piece)])
            moved += count
            pump(far.read(1 << 20))
            return count

    def pump(operation):
        operation.poll(NOBODY)
        operation.close()

    async def main():
        nonlocal far
        async with connected() as (near, far):
            near.ssl_object.__class__ = Eager
            if method == "flush":
                await near.write_buffered(bytes(size))
            elif method != "write_all":
                await far.write_all(piece)
            arguments = {"read_exact": [size], "read_until": [b"\n", 2 * size], "flush": []}
            operation = getattr(near, method)(*arguments.get(method, [bytes(size)]))
            await (flood := Flood(operation, lambda: moved))
            assert moved >= size and 1 << 18 <= flood.most <= 1 << 21

    far = None
    wl.run(main())


def test_a_task_that_moves_much_in_few_awaits_lets_others_run():
    async def main():
        async with connected(0) as (near, far):
            other = wl.spawn(wl.ready(None))
            for _ in range(12):
                await near.write_all(bytes(1 << 16))
                await far.read_exact(1 << 16)
            assert other.done()

    wl.run(main())


@pytest.mark.parametrize("seed", range(20))
def test_bytes_that_come_back_in_any_order_and_between_reads_are_read_in_order(seed):
    async def main():
        rng, held, left = random.Random(seed), [], list(range(250))
        async with connected(0) as (near, far):
            await far.write_all(bytes(left))
            await settle()
            for _ in range(300):
                if held and rng.random() < 0.5:
                    read, data = held.pop(rng.randrange(len(held)))
                    assert read.put_back(data)
                    left = sorted([*left, *data])
                elif left:
                    held.append((read := near.read_exact(1), await read))
                    assert held[-1][1] == bytes([left.pop(0)])
            assert await near.read_exact(len(left)) == bytes(left)

    wl.run(main())

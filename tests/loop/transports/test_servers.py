import asyncio
import contextlib
import contextvars
import errno
import socket
import sys

import pytest
from certificates import SERVER
from lacks import needs_resource, needs_unix_sockets, skip_stock_loop_on_windows
from sockets import HOST, Recorder, read_to_end, turns
from support import descriptor_limit, run_script

import wakeloop as wl


def client_of(server):
    client = socket.create_connection(server.sockets[0].getsockname())
    client.setblocking(False)
    return client


async def serve(loop, protocol):
    return await loop.create_server(lambda: protocol, HOST, 0)


async def test_many_waiting_clients_are_each_served(loop):
    async def greet(reader, writer):
        writer.write(repr(writer.get_extra_info("peername")).encode())
        writer.close()

    async with await asyncio.start_server(greet, HOST, 0) as server:
        for client in [client_of(server) for _ in range(30)]:
            expected = repr(client.getsockname()).encode()
            assert await read_to_end(client) == expected


async def test_an_accepted_socket_does_not_block_delay_or_leak_to_children(loop):
    skip_stock_loop_on_windows(loop, "leaves Nagle's algorithm on")
    protocol = Recorder()
    async with await serve(loop, protocol) as server:
        with client_of(server):
            await protocol.until(lambda: protocol.calls)
            sock = protocol.transport.get_extra_info("socket")
            assert (sock.family, sock.type) == (socket.AF_INET, socket.SOCK_STREAM)
            assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            assert not sock.get_inheritable()
        await protocol.lost


async def test_a_connection_is_made_in_the_third_turn(loop):
    protocol, count = Recorder(), 0
    async with await serve(loop, protocol) as server:
        with client_of(server):
            while not protocol.calls:
                await asyncio.sleep(0)
                count += 1
        await protocol.lost
    assert count == 4  # This task runs before the I/O in each turn, and so sees it one later.


async def test_each_connection_starts_from_the_servers_context(loop):
    variable, seen = contextvars.ContextVar("variable"), []

    class Greeter(asyncio.Protocol):
        def __init__(self):
            seen.append(variable.get())
            variable.set("factory")

        def connection_made(self, transport):
            seen.append(variable.get())
            transport.close()

    variable.set("server")
    async with await loop.create_server(Greeter, HOST, 0) as server:
        variable.set("later")
        for _ in range(2):
            await read_to_end(client_of(server))
    assert seen == ["server", "factory"] * 2


async def test_a_task_factory_sees_a_task_for_each_connection(loop):
    protocol, made = Recorder(), []

    def factory(loop, coroutine, **options):
        made.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    async with await serve(loop, protocol) as server:
        loop.set_task_factory(factory)
        client_of(server).close()
        await protocol.lost
        assert len(made) == 1


@pytest.fixture(params=["plain", "debug", "tls", pytest.param("unix", marks=needs_unix_sockets)])
def way(request, tmp_path, monkeypatch):
    """Each way in which a connection is accepted."""
    monkeypatch.chdir(tmp_path)
    return request.param


async def serve_by(way, factory, contexts):
    """A server, and a function that connects a socket to it."""
    loop = asyncio.get_running_loop()
    loop.set_debug(way == "debug")
    if way == "unix":
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("socket")
    else:
        listener = socket.create_server((HOST, 0))
    serve = loop.create_unix_server if way == "unix" else loop.create_server
    server = await serve(factory, sock=listener, ssl=contexts[1] if way == "tls" else None)

    def connect():
        client = socket.socket(listener.family)
        client.connect(listener.getsockname())
        client.setblocking(False)
        return client

    return server, connect


async def test_a_failing_factory_is_reported_and_closes_that_connection(our_loop, contexts, way):
    reports = []
    our_loop.set_exception_handler(lambda _, details: reports.append(type(details["exception"])))
    server, connect = await serve_by(way, [].pop, contexts)
    async with server:
        for _ in range(2):
            assert await read_to_end(connect()) == b""
    assert reports == [IndexError] * 2


async def test_a_client_of_a_server_that_has_just_closed_is_dropped_quietly(
    our_loop, contexts, way
):
    def factory():
        server.close()
        return Recorder()

    server, connect = await serve_by(way, factory, contexts)
    assert await read_to_end(connect()) == b""


@needs_resource
async def test_running_out_of_descriptors_is_reported_once_for_each_pause(
    our_loop, contexts, way, monkeypatch
):
    reports, timers = [], []
    monkeypatch.setattr(our_loop, "call_later", lambda *args: timers.append(args), raising=False)
    our_loop.set_exception_handler(lambda _, details: reports.append(details["exception"].errno))
    server, connect = await serve_by(way, Recorder, contexts)
    with connect(), descriptor_limit(0):
        await turns()
    server.close()
    ((_, retry),) = timers
    retry()  # On a server that has closed meanwhile.
    assert reports == [errno.EMFILE]


async def test_an_ended_connection_shows_its_socket_without_opening_one(our_loop):
    protocol = Recorder()
    async with await serve(our_loop, protocol) as server:
        client_of(server).close()
        await protocol.lost
    with descriptor_limit(0):
        sock = protocol.transport.get_extra_info("socket")
    assert (sock.fileno(), sock.family, sock.type) == (-1, socket.AF_INET, socket.SOCK_STREAM)
    assert "fd=-1" in repr(sock)
    with pytest.raises(OSError, match=r"Bad file descriptor|10038"):
        sock.getpeername()


@needs_resource
async def test_running_out_of_descriptors_is_reported_and_then_overcome(loop, monkeypatch):
    def hang_up(_, writer):
        writer.close()

    monkeypatch.setattr(asyncio.constants, "ACCEPT_RETRY_DELAY", 0.01)
    reports = asyncio.Queue()
    loop.set_exception_handler(lambda _, details: reports.put_nowait(details))
    async with await asyncio.start_server(hang_up, HOST, 0, backlog=1) as server:
        with client_of(server), descriptor_limit(0):
            report = await reports.get()
        assert await read_to_end(client_of(server)) == b""  # macOS has dropped the first client.
        await asyncio.sleep(0.02)  # Let any second retry happen while the socket is open.
    assert report["exception"].errno == errno.EMFILE


@pytest.mark.skipif(sys.version_info < (3, 13), reason="close_clients is new in 3.13")
async def test_wait_closed_waits_for_the_clients_which_close_clients_ends(loop):
    protocol = Recorder()
    server = await serve(loop, protocol)
    client = client_of(server)
    await protocol.until(lambda: protocol.calls)
    server.close()
    waiting = loop.create_task(server.wait_closed())
    await turns()
    assert not waiting.done()
    server.close_clients()
    await waiting
    assert await read_to_end(client) == b""


@needs_unix_sockets
async def test_a_unix_server_serves(loop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    protocol = Recorder()
    async with await loop.create_unix_server(lambda: protocol, "socket"):
        transport, _ = await loop.create_unix_connection(Recorder, "socket")
        transport.write(b"hello")
        transport.close()
        await protocol.lost
    assert protocol.data == b"hello"
    assert protocol.transport.get_extra_info("peername") == ""


@pytest.mark.parametrize("host", [HOST, "::1"])
async def test_a_connection_knows_its_addresses_even_after_it_has_closed(loop, host):
    protocol = Recorder()
    try:
        server = await loop.create_server(lambda: protocol, host, 0)
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    async with server:
        with socket.create_connection(server.sockets[0].getsockname()[:2]) as client:
            expected = [client.getsockname(), client.getpeername()]
        await protocol.lost
    info = protocol.transport.get_extra_info
    assert [info("peername"), info("sockname")] == expected
    assert (info("socket").fileno(), info("socket").family) == (-1, client.family)


def test_a_connection_that_its_loop_never_got_to_is_closed():
    loop = wl.new_event_loop()
    loop.set_debug(False)
    server = loop.run_until_complete(loop.create_server(Recorder, HOST, 0))
    with socket.create_connection(server.sockets[0].getsockname(), timeout=30) as client:
        loop.stop()
        loop.run_forever()
        server.close()
        loop.close()
        assert client.recv(1) == b""


@pytest.mark.parametrize("tasks", ["wakeloop", "asyncio"])
@pytest.mark.parametrize("runs_again", [False, True])
def test_a_client_accepted_as_the_loop_stops_is_cancelled_or_else_served(tasks, runs_again):
    served = []
    with asyncio.Runner(loop_factory=lambda: wl.new_event_loop(tasks=tasks), debug=False) as runner:
        loop = runner.get_loop()
        server = runner.run(asyncio.start_server(lambda _, w: served.append(w.close()), HOST, 0))
        client = socket.create_connection(server.sockets[0].getsockname(), timeout=30)
        loop.stop()
        loop.run_forever()
        if runs_again:
            runner.run(turns())
    server.close()
    with client:
        assert (client.recv(1), len(served)) == (b"", runs_again)


def on_a_runner(main, debug):
    with asyncio.Runner(loop_factory=wl.new_event_loop, debug=debug) as runner:
        runner.run(main)


async def serve_in_a_group(server):
    async with asyncio.TaskGroup() as group:
        group.create_task(server.serve_forever())


@pytest.mark.skipif(sys.version_info < (3, 12, 1), reason="a server does not wait for its clients")
@pytest.mark.parametrize("run", [wl.run, on_a_runner])
@pytest.mark.parametrize("serve", [asyncio.Server.serve_forever, serve_in_a_group])
@pytest.mark.parametrize("turns_left", range(4))
def test_a_client_that_comes_as_a_run_ends_does_not_hold_it_up(run, serve, turns_left, monkeypatch):
    monkeypatch.setattr("wakeloop.executor.shutdown.SECONDS_BEFORE_SWEEP", 0.2)
    clients, gave_up = [], []

    def handle(reader, writer):
        wl.spawn(reader.read()).add_done_callback(lambda _: writer.close())

    def give_up():
        gave_up.append(clients[0].close())

    async def main():
        server = await asyncio.start_server(handle, HOST, 0)
        wl.spawn(serve(server))
        await turns()
        clients.append(client_of(server))
        asyncio.get_running_loop().call_later(5, give_up)
        for _ in range(turns_left):
            await asyncio.sleep(0)

    run(main(), debug=False)  # Debug mode reports a cancelled accept, as asyncio's does.
    clients[0].close()
    assert not gave_up


@pytest.mark.parametrize("tls", [None, SERVER], ids=["plain", "tls"])
def test_a_client_accepted_during_a_close_ends_with_its_server(tls, monkeypatch):
    monkeypatch.setattr("wakeloop.executor.shutdown.SECONDS_BEFORE_SWEEP", 0.5)
    ends, accepted = [], asyncio.Event()

    def make_protocol():
        accepted.set()
        return asyncio.Protocol()

    async def linger(server):
        try:
            await wl.pending()
        finally:
            with client_of(server) as client:
                await accepted.wait()
                server.close()
                ends.append(await wl.timeout(5, read_to_end(client)))

    async def main():
        loop = asyncio.get_running_loop()
        wl.spawn(linger(await loop.create_server(make_protocol, HOST, 0, ssl=tls)))
        await turns()

    wl.run(main())
    assert ends == [b""]


def test_a_server_that_a_cleanup_starts_keeps_its_clients_when_it_closes():
    replies = []

    async def clean_up():
        try:
            await wl.pending()
        finally:
            writers = asyncio.Queue()
            server = await asyncio.start_server(lambda _, w: writers.put_nowait(w), HOST, 0)
            with client_of(server) as client:
                with contextlib.closing(await writers.get()) as writer:
                    server.close()
                    writer.write(b"bye")
                replies.append(await read_to_end(client))

    async def main():
        wl.spawn(clean_up())
        await turns()

    wl.run(main())
    assert replies == [b"bye"]


def test_accepted_sockets_are_plain_though_the_class_was_replaced_at_import():
    program = """
        import asyncio, socket
        from unittest import mock

        with mock.patch("socket.socket", type("Guarded", (socket.socket,), {})):
            import wakeloop

        async def greet(reader, writer):
            writer.write(b"port %d" % writer.get_extra_info("socket").getsockname()[1])
            writer.close()

        async def main():
            async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
                host, port = server.sockets[0].getsockname()
                reader, writer = await asyncio.open_connection(host, port)
                print(await reader.read() == b"port %d" % port)
                writer.close()

        wakeloop.run(main())
    """
    assert run_script(program) == "True\n"


async def test_an_interrupt_while_its_socket_object_is_made_leaves_the_connection(
    our_loop, monkeypatch
):
    def interrupted(*args, initialize=socket.socket.__init__, **options):
        initialize(*args, **options)
        raise KeyboardInterrupt

    accepted = Recorder()
    async with await our_loop.create_server(lambda: accepted, HOST, 0) as server:
        with socket.create_connection(server.sockets[0].getsockname()) as client:
            await accepted.until(lambda: accepted.calls)
            with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
                patch.setattr(socket.socket, "__init__", interrupted)
                accepted.transport.get_extra_info("socket")
            accepted.transport.write(b"still here")
            accepted.transport.close()
            assert client.recv(100) == b"still here"


@pytest.mark.parametrize("code", ["ECONNABORTED", "EHOSTUNREACH"])
async def test_a_connection_that_fails_in_the_queue_is_no_error_of_the_server(our_loop, code):
    class Unlucky(socket.socket):
        def accept(self):
            if failures:
                raise failures.pop()
            return super().accept()

    failures, protocol = [OSError(getattr(errno, code), "one connection")], Recorder()
    (listener := Unlucky()).bind((HOST, 0))
    async with await our_loop.create_server(lambda: protocol, sock=listener) as server:
        client_of(server).close()
        await protocol.lost
    assert failures == []

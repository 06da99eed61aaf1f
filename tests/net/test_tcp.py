import asyncio
import errno
import os
import socket
import threading

import pytest
from lacks import (
    needs_descriptor_list,
    needs_full_backlog_to_be_silent,
    needs_patient_accept,
    needs_resource,
)
from sockets import borrowed
from support import run_script, settle

import wakeloop as wl
from wakeloop.net import TcpListener, TcpStream, addresses


def test_a_client_reaches_a_listener(host):
    async def main():
        async with await TcpListener.bind(host, 0) as listener:
            port = listener.local_address[1]
            (server, peer), client = await wl.join(listener.accept(), TcpStream.connect(host, port))
        with server, client:
            assert peer == client.local_address == server.peer_address
            for end in (server, client):
                assert type(end) is TcpStream
                assert end.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
                with borrowed(end.fileno()) as sock:
                    assert not sock.get_inheritable()
            await client.write_all(b"hello")
            return await server.read_exact(5)

    assert wl.run(main()) == b"hello"


def unused_address():
    """Where a connection is refused. On macOS a socket that is only bound stays silent."""
    with socket.create_server(("127.0.0.1", 0)) as closed:
        return closed.getsockname()


def test_a_refused_connection_names_the_address():
    host, port = unused_address()
    with pytest.raises(ConnectionRefusedError, match=f"127.0.0.1 port {port}"):
        wl.run(TcpStream.connect(host, port))


def test_a_port_in_use_is_an_error():
    with wl.run(TcpListener.bind("127.0.0.1", 0)) as first, pytest.raises(OSError) as caught:
        wl.run(TcpListener.bind(*first.local_address))
    assert caught.value.errno == errno.EADDRINUSE


@pytest.mark.parametrize(
    ("name", "port", "error"),
    [
        ("127.0.0.1", "80", TypeError),
        ("127.0.0.1", 65536, ValueError),
        (("127.0.0.1", 0), 0, TypeError),
        ("127.0.0.1\0.example", 0, ValueError),
    ],
)
def test_a_bad_address_is_refused(name, port, error):
    with pytest.raises(error, match=r"a (port|host)"):
        wl.run(TcpListener.bind(name, port))


def fake_names(monkeypatch, look_up):
    """Have `look_up()` answer for every host name."""
    real = socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, flags=0):
        if flags & socket.AI_NUMERICHOST:
            return real(host, port, family, type, flags=flags)
        return [(socket.AF_INET, type, 0, "", address) for address in look_up()]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


def test_each_address_of_a_name_is_tried(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        fake_names(monkeypatch, lambda: [unused_address(), server.getsockname()])
        with wl.run(TcpStream.connect("twice.test", 1)) as stream:
            assert stream.peer_address == server.getsockname()


@needs_descriptor_list
@needs_full_backlog_to_be_silent
@pytest.mark.parametrize("answers", [True, False])
def test_a_silent_address_is_passed_by_and_its_socket_is_closed(monkeypatch, answers):
    async def main():
        before = len(os.listdir("/dev/fd"))
        index, stream = await wl.select(wl.sleep(5 if answers else 0.1), TcpStream.connect("a", 1))
        assert index == answers
        if answers:
            with stream:
                assert stream.peer_address == good.getsockname()
        assert len(os.listdir("/dev/fd")) == before

    with (
        socket.create_server(("127.0.0.1", 0)) as good,
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        monkeypatch.setattr(addresses, "SECONDS_BETWEEN_ATTEMPTS", 0.01)
        last = good if answers else full
        fake_names(monkeypatch, lambda: [each.getsockname() for each in (full, full, last)])
        wl.run(main())


def test_the_families_of_a_names_addresses_take_turns():
    found = [(6, "a"), (6, "b"), (6, "c"), (4, "d")]
    assert [name for _, name in addresses.alternate_families(found)] == list("adbc")


def test_an_empty_host_is_ipv4s_wildcard_whichever_the_system_lists_first(monkeypatch):
    wildcards = [
        (socket.AF_INET6, socket.SOCK_STREAM, 0, "", ("::", 0, 0, 0)),
        (socket.AF_INET, socket.SOCK_STREAM, 0, "", ("0.0.0.0", 0)),
    ]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: wildcards)
    assert wl.run(addresses.resolve("", 0, socket.SOCK_STREAM)) == wildcards[::-1]


def test_a_slow_lookup_holds_up_nobody_and_fails_quietly_once_given_up(monkeypatch):
    answer = threading.Event()

    def look_up():
        answer.wait(30)
        raise socket.gaierror(socket.EAI_NONAME, "Name not known")

    async def main():
        with pytest.raises(TimeoutError):
            await wl.timeout(0.01, TcpStream.connect("slow.test", 1))
        answer.set()
        with pytest.raises(socket.gaierror, match=r"Name not known: 'slow\.test'"):
            await TcpStream.connect("slow.test", 1)
        await wl.sleep(0.01)

    fake_names(monkeypatch, look_up)
    wl.run(main())


@needs_descriptor_list
def test_a_cancelled_connect_closes_its_socket():
    async def main():
        streams = []
        with pytest.raises(TimeoutError):
            while True:  # Until the backlog is full.
                before = len(os.listdir("/dev/fd"))
                streams.append(await wl.timeout(0.05, TcpStream.connect(*server.getsockname())))
        assert len(os.listdir("/dev/fd")) == before
        for stream in streams:
            stream.close()

    with socket.create_server(("127.0.0.1", 0), backlog=1) as server:
        wl.run(main())


def test_a_cancelled_accept_leaves_the_connection_to_the_other_waiters():
    async def main():
        with await TcpListener.bind("127.0.0.1", 0) as listener:
            first, second, third = (wl.spawn(listener.accept()) for _ in range(3))
            await settle()
            clients = [socket.create_connection(listener.local_address) for _ in range(2)]
            first.cancel()
            accepted = await wl.join(second, third)
            assert {peer for _, peer in accepted} == {each.getsockname() for each in clients}
            for each in clients + [stream for stream, _ in accepted]:
                each.close()

    wl.run(main())


def test_closing_a_listener_wakes_whoever_accepts():
    async def main():
        with await TcpListener.bind("127.0.0.1", 0) as listener:
            waiter = wl.spawn(listener.accept())
            await settle()
        with pytest.raises(OSError, match="TcpListener is closed"):
            await waiter

    wl.run(main())


@needs_resource
@needs_patient_accept
def test_running_out_of_descriptors_is_an_error_that_loses_no_connection():
    output = run_script("""
        import errno, os, resource, socket
        import wakeloop as wl

        async def fails(operation):
            try:
                await operation
            except OSError as error:
                print(errno.errorcode[error.errno])

        async def main():
            with await wl.net.TcpListener.bind("127.0.0.1", 0) as listener:
                client = socket.create_connection(listener.local_address)
                client.send(b"kept")
                resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
                hoard = []
                try:
                    while True:
                        hoard.append(os.dup(1))
                except OSError:
                    pass
                await fails(listener.accept())
                await fails(wl.net.TcpStream.connect(*listener.local_address))
                os.close(hoard.pop())
                stream, _ = await listener.accept()
                print(await stream.read(9))

        wl.run(main())
    """)
    assert output.split() == ["EMFILE", "EMFILE", "b'kept'"]


def test_stock_asyncio_is_told_that_bind_needs_an_executor():
    async def main():
        await TcpListener.bind("127.0.0.1", 0)

    with pytest.raises(RuntimeError, match="needs a wakeloop executor"):
        asyncio.run(main())


def test_workers_serve_many_clients(host):
    async def serve(listener):
        stream, _ = await listener.accept()
        with stream:
            await stream.write_all(await stream.read_exact(1))

    async def ask(port, number):
        with await TcpStream.connect(host, port) as stream:
            await stream.write_all(bytes([number]))
            return (await stream.read_exact(1))[0]

    async def both():
        with await TcpListener.bind(host, 0) as listener:
            clients = wl.join(*[ask(listener.local_address[1], number) for number in range(30)])
            return await wl.join(clients, *[serve(listener) for _ in range(30)])

    async def main():
        return await wl.spawn(both())

    assert wl.run(main(), workers=2)[0] == tuple(range(30))

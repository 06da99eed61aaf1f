"""What an operation took can be put back, and one that is never awaited is warned of."""

import socket
import time

import pytest
from certificates import CLIENT, SERVER
from lacks import needs_unix_sockets
from probes import NOBODY, started
from streams import LARGE

import wakeloop as wl
from wakeloop.net import TcpListener, TcpStream, UdpSocket, UnixListener, UnixStream


def test_bytes_that_are_put_back_come_first_and_are_searched_again(on_a_pair):
    async def test(near, far):
        await far.write_all(b"one\ntwo\nthree")
        reads = [near.read(1), near.read_exact(2), near.read_until(b"o\n")]
        taken = [(read, await read) for read in reads]
        waiting = await started(near.read_until(b"\n"))
        for read, data in reversed(taken[2:]):
            assert read.put_back(data) and not read.put_back(data)
        assert await waiting == b"\n"
        for read, data in reversed(taken[:2]):
            assert read.put_back(data)
        assert await near.read(100) == b"onetwo\nthree"

    on_a_pair(test)


def test_a_join_that_times_out_leaves_the_bytes_that_its_reads_took(on_a_pair):
    async def test(near, far):
        await far.write_all(b"one\ntwo\n")
        with pytest.raises(TimeoutError):
            await wl.timeout(0.001, wl.join(*[near.read_until(b"\n") for _ in range(3)]))
        assert await near.read(100) == b"one\ntwo\n"

    on_a_pair(test)


def test_a_connection_that_is_put_back_goes_to_the_next_accept_or_closes_with_the_listener():
    async def main():
        with (
            await TcpListener.bind("127.0.0.1", 0) as listener,
            socket.create_connection(listener.local_address),
        ):
            first, second = listener.accept(), listener.accept()
            connection = await first
            waiting = await started(second)
            assert first.put_back(connection)
            assert await waiting == connection
            assert second.put_back(connection)
        assert connection[0].fileno() == -1

    wl.run(main())


def test_a_datagram_is_put_back_whole_and_with_its_sender():
    async def main():
        with await UdpSocket.bind("127.0.0.1", 0) as sock:
            for data in (b"first", b"second"):
                await sock.send_to(data, sock.local_address)
            receive = sock.recv(2)
            assert await receive == b"fi" and receive.put_back(b"fi")
            assert await sock.recv_from() == (b"first", sock.local_address)
            assert await sock.recv() == b"second"

    wl.run(main())


def test_a_handshake_that_is_put_back_closes_its_stream():
    near, far = UnixStream.pair()
    handshake = near.start_tls(CLIENT, "localhost")
    client, server = wl.run(wl.join(handshake, far.start_tls(SERVER)))
    with server:
        assert handshake.put_back(client) and near.fileno() == -1


async def opened_and_put_back(opening):
    opened = await opening
    assert opening.put_back(opened)
    return opened


def test_a_connect_or_a_bind_that_is_put_back_closes_its_socket():
    async def main():
        with await TcpListener.bind("127.0.0.1", 0) as listener:
            for opening in (
                TcpStream.connect(*listener.local_address),
                TcpListener.bind("127.0.0.1", 0),
                UdpSocket.bind("127.0.0.1", 0),
            ):
                assert (await opened_and_put_back(opening)).fileno() == -1

    wl.run(main())


@needs_unix_sockets
def test_a_join_that_fails_closes_its_unix_sockets_and_leaves_no_file(tmp_path, monkeypatch):
    async def main():
        with await UnixListener.bind("open"):
            assert (await opened_and_put_back(UnixStream.connect("open"))).fileno() == -1
        with pytest.raises(FileNotFoundError):
            await wl.join(UnixListener.bind("first"), UnixListener.bind("missing/second"))

    monkeypatch.chdir(tmp_path)
    wl.run(main())
    assert not list(tmp_path.iterdir())


def test_each_operation_on_a_stream_warns_if_it_is_never_awaited(on_a_pair):
    async def test(near, _):
        calls = {"read": [1], "read_exact": [1], "read_until": [b"\n"], "flush": []}
        calls |= {"write": [b"x"], "write_all": [b"x"], "write_buffered": [b"x"]}
        calls |= {"start_tls": [SERVER], "shutdown": []}
        blocked = near.write_all(LARGE)  # So that a shutdown cannot act at once.
        assert blocked.poll(NOBODY) is wl.PENDING
        for name, arguments in calls.items():
            with pytest.warns(RuntimeWarning, match=rf"\.{name}\(.*\) was never awaited"):
                getattr(near, name)(*arguments)
        blocked.close()

    on_a_pair(test)


def test_an_accept_or_a_datagram_warns_if_it_is_never_awaited():
    with (
        wl.run(TcpListener.bind("127.0.0.1", 0)) as listener,
        wl.run(UdpSocket.bind("127.0.0.1", 0)) as sock,
    ):
        for call in (listener.accept, sock.recv, sock.recv_from, lambda: sock.send(b"x")):
            with pytest.warns(RuntimeWarning, match="was never awaited"):
                call()


def test_a_search_that_is_given_up_again_and_again_does_not_start_over():
    async def main():
        near, far = UnixStream.pair()
        with near, far:
            half_line = b"\r" * 4_000_000
            _, line = await wl.join(far.write_all(half_line), read := near.read_exact(4_000_000))
            read.put_back(line)
            seconds = []
            for _ in range(6):
                start = time.process_time()
                await wl.select(near.read_until(b"\r\n", 1 << 30), wl.ready(None))
                seconds.append(time.process_time() - start)
            assert min(seconds[1:]) < seconds[0] / 5

    wl.run(main())

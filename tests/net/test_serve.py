import asyncio
import contextlib
import socket

import pytest
from certificates import CLIENT, SERVER
from lacks import needs_patient_accept, needs_resource
from sockets import reset
from streams import LARGE, read_to_end
from support import descriptor_limit, settle

import wakeloop as wl
from wakeloop.net import TcpListener, TcpStream, serve, server


@contextlib.asynccontextmanager
async def serving(handler, **options):
    listener = await TcpListener.bind("127.0.0.1", 0)
    async with wl.TaskGroup() as group:
        task = group.spawn(serve(listener, handler, **options))
        await settle()
        yield listener.local_address, task
        task.cancel()
    assert listener.fileno() == -1


async def echo_a_line(stream):
    await stream.write_buffered(await stream.read_until(b"\n"))


async def is_served(stream):
    with stream:
        await stream.write_all(b"hello\n")
        return await read_to_end(stream) == (b"hello\n", True)


def take_errors(reports):
    errors = [record.exc_info[0] for record in reports]
    reports.clear()
    return errors


def test_the_tls_that_a_handler_starts_itself_is_flushed_and_closed_too(run):
    async def upgrade(stream):
        await (await stream.start_tls(SERVER)).write_buffered(LARGE)

    async def main():
        async with serving(upgrade) as (address, _):
            stream = await TcpStream.connect(*address)
            with await stream.start_tls(CLIENT, "localhost") as secure:
                assert await read_to_end(secure) == (LARGE, True)

    run(main())


@pytest.mark.parametrize("tls", [None, SERVER], ids=["plain", "tls"])
def test_what_a_handler_wrote_is_flushed_and_its_stream_is_closed(run, tls):
    async def main():
        async with serving(lambda stream: stream.write_buffered(LARGE), tls=tls) as (address, _):
            stream = await TcpStream.connect(*address)
            with await stream.start_tls(CLIENT, "localhost") if tls else stream as stream:
                assert await read_to_end(stream) == (LARGE, True)

    run(main())


@pytest.mark.parametrize("error", [KeyError, ConnectionResetError, EOFError])
def test_an_error_that_is_not_this_peers_doing_is_reported_and_serving_goes_on(run, reports, error):
    async def fail_once(stream):
        if errors:
            raise errors.pop()
        await echo_a_line(stream)

    async def main():
        async with serving(fail_once) as (address, _):
            with await TcpStream.connect(*address) as first:
                assert await first.read(1) == b""
            assert await is_served(await TcpStream.connect(*address))

    errors = [error]
    run(main())
    assert take_errors(reports) == [error]


@pytest.mark.parametrize("leave", [socket.socket.close, reset])
@pytest.mark.parametrize("doing", ["reading", "writing", "a group", "a handshake"])
def test_a_peer_that_goes_away_is_no_error(run, leave, doing):
    async def handler(stream):
        if doing == "a group":
            async with wl.TaskGroup() as group:
                group.spawn(stream.read_exact(1))
        while doing == "writing":
            await stream.write_all(LARGE)
        await stream.read_exact(1)

    async def main():
        tls = SERVER if doing == "a handshake" else None
        async with serving(handler, tls=tls, limit=1) as (address, _):
            leave(socket.create_connection(address))
            with await TcpStream.connect(*address) as second:  # It is served after the first.
                await second.write_all(b"?" * 10)
                with contextlib.suppress(ConnectionError):
                    await second.read(1)

    run(main())


def test_another_streams_error_is_reported_though_the_peer_caused_one_like_it(run, reports):
    async def handler(stream):
        with contextlib.suppress(EOFError):
            await stream.read_exact(1)
        near, far = wl.net.UnixStream.pair()
        far.close()
        with near:
            await near.read_exact(1)

    async def main():
        async with serving(handler, grace=1000) as (address, _):
            with await TcpStream.connect(*address) as client:
                await client.shutdown()
                await client.read(1)

    run(main())
    assert take_errors(reports) == [asyncio.IncompleteReadError]


def test_a_wait_for_a_close_notice_does_not_count_towards_the_limit(run, monkeypatch):
    async def main():
        async with serving(lambda stream: stream.write_all(b"!"), tls=SERVER, limit=1) as (to, _):
            with contextlib.ExitStack() as clients:
                for _ in range(2):
                    stream = await (await TcpStream.connect(*to)).start_tls(CLIENT, "localhost")
                    assert await clients.enter_context(stream).read(1) == b"!"

    monkeypatch.setattr("wakeloop.net.linger.SECONDS_TO_LINGER", 10_000)
    run(main())


def test_a_silent_clients_handshake_holds_up_nobody(run):
    async def main():
        async with serving(echo_a_line, tls=SERVER) as (address, _):
            with await TcpStream.connect(*address):
                stream = await TcpStream.connect(*address)
                assert await is_served(await stream.start_tls(CLIENT, "localhost"))

    run(main())


def test_no_more_handlers_run_than_the_limit(run_in_parallel):
    async def handler(stream):
        running.add(stream)
        peaks.append(len(running))
        if len(peaks) >= 3:
            full.set()
        await full.wait()
        await echo_a_line(stream)
        running.remove(stream)

    async def main():
        async with serving(handler, limit=3) as (address, _):
            streams = [await TcpStream.connect(*address) for _ in range(20)]
            assert all(await wl.join(*map(is_served, streams)))

    running, peaks, full = set(), [], wl.Event()
    run_in_parallel(main())
    assert max(peaks) == 3


@pytest.mark.parametrize("ending", ["they finish", "time is up", "a second request"])
def test_a_cancelled_serve_stops_listening_and_gives_its_handlers_the_grace(run, ending):
    async def greet(stream):
        await stream.write_all(b"!")
        await echo_a_line(stream)

    async def main():
        grace = 0.01 if ending == "time is up" else 1000
        async with serving(greet, grace=grace) as (address, task):
            with await TcpStream.connect(*address) as stream:
                await stream.read(1)
                task.cancel()
                await settle()
                with pytest.raises(ConnectionRefusedError):
                    await TcpStream.connect(*address)
                if ending == "a second request":
                    task.cancel()
                if ending == "they finish":
                    assert await is_served(stream)
                else:
                    assert await stream.read(1) == b""

    run(main())


@pytest.mark.parametrize("turns", range(5))
def test_a_connection_whose_handler_never_began_is_closed(turns):
    async def main():
        with (
            await TcpListener.bind("127.0.0.1", 0) as listener,
            await TcpStream.connect(*listener.local_address) as client,
        ):
            stop = wl.ready(None)
            for _ in range(turns):
                stop = wl.join(stop, wl.yield_now())
            await wl.select(serve(listener, echo_a_line), stop)
            assert (await read_to_end(client))[0] == b""

    wl.run(main())


@needs_resource
@needs_patient_accept
def test_a_lack_of_descriptors_is_reported_once_and_outlasted(reports, monkeypatch):
    async def count_retry(seconds):
        await retries.send(seconds)

    async def main():
        async with serving(echo_a_line) as (address, _):
            with socket.create_connection(address), descriptor_limit(0):
                for _ in range(3):
                    await retried.recv()
            assert await is_served(await TcpStream.connect(*address))

    retries, retried = wl.channel(None)
    monkeypatch.setattr(server, "sleep", count_retry)
    wl.run(main())
    assert take_errors(reports) == [OSError]


def test_a_listener_that_is_closed_ends_serve_with_its_own_error(run):
    async def main():
        listener = await TcpListener.bind("127.0.0.1", 0)
        task = wl.spawn(serve(listener, echo_a_line))
        await settle()
        listener.close()
        with pytest.raises(OSError, match="TcpListener is closed"):
            await task

    run(main())


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        ({"listener": ("127.0.0.1", 0)}, TypeError),
        ({"handler": None}, TypeError),
        ({"tls": True}, TypeError),
        ({"tls": CLIENT}, ValueError),
        ({"limit": 0}, ValueError),
        ({"grace": "5"}, TypeError),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(mistake, error):
    with wl.run(TcpListener.bind("127.0.0.1", 0)) as listener:
        with pytest.raises(error, match=r"serve\(\)"):
            wl.run(serve(**{"listener": listener, "handler": echo_a_line} | mistake))
        assert listener.fileno() >= 0

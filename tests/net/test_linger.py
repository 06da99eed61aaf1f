"""A TLS client that only wrote must still take the session tickets, however its program ends."""

import asyncio
import contextlib
import gc
import os
import socket
import ssl
import threading

import pytest
from certificates import AUTHORITY, CLIENT, SERVER
from lacks import needs_fork

import wakeloop as wl
from wakeloop.net import UnixStream, linger


def serve(far, may_answer, received):
    """Send the tickets only after the client's end, and `may_answer`."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = SERVER.wrap_bio(incoming, outgoing, server_side=True)
    with far:
        incoming.write(far.recv(65536))
        with contextlib.suppress(ssl.SSLWantReadError):
            server.do_handshake()
        far.sendall(outgoing.read())
        while data := far.recv(65536):
            incoming.write(data)
        words = server.read()
        assert may_answer.wait(30) and outgoing.pending
        far.sendall(outgoing.read())
        received.append(words)


@contextlib.contextmanager
def slow_server():
    near, far = socket.socketpair()
    may_answer, received = threading.Event(), []
    thread = threading.Thread(target=serve, args=(far, may_answer, received))
    thread.start()
    try:
        yield near, may_answer
    finally:
        thread.join()
    assert received == [b"last words"]


async def write(near):
    stream = await UnixStream(near).start_tls(CLIENT, "localhost")
    await stream.write_all(b"last words")
    return stream


async def write_and_close(near):
    (await write(near)).close()


async def close_when_cancelled(near):
    async def hold(stream):
        with contextlib.closing(stream):
            await wl.pending()

    wl.spawn(hold(await write(near)))
    await wl.yield_now()


async def cancel_all_tasks(near):
    await write_and_close(near)
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


async def give_up_on_aclose(near):
    with pytest.raises(TimeoutError):
        await wl.timeout(0.001, (await write(near)).aclose())


async def close_in_a_task(near):
    await wl.spawn(write_and_close(near))


def with_runner(main):
    with asyncio.Runner(loop_factory=wl.new_event_loop) as runner:
        runner.run(main)


def with_bare_loop(main):
    with contextlib.closing(wl.new_event_loop()) as loop:
        loop.run_until_complete(main)


def close_outside(near):
    with wl.Executor() as executor:
        executor.block_on(write(near)).close()


ENDINGS = {
    "run": lambda near: wl.run(write_and_close(near)),
    "cancelled by run": lambda near: wl.run(close_when_cancelled(near)),
    "cancelled by Runner": lambda near: with_runner(close_when_cancelled(near)),
    "loop.close": lambda near: with_bare_loop(write_and_close(near)),
    "all tasks cancelled": lambda near: wl.run(cancel_all_tasks(near)),
    "aclose cancelled": lambda near: wl.run(give_up_on_aclose(near)),
    "on a worker": lambda near: wl.run(close_in_a_task(near), workers=2),
    "outside the executor": close_outside,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_tickets_that_come_after_the_executors_end_are_taken(ending, monkeypatch, caplog):
    def close(connection, real=linger.HalfClosed.close):
        may_answer.set()
        real(connection)

    monkeypatch.setattr(linger.HalfClosed, "close", close)
    # The first ticket may take any time, except after `aclose`.
    monkeypatch.setattr(linger, "SECONDS_AFTER_A_TICKET", 30 if ending == "aclose cancelled" else 0)
    gc.disable()  # The wait must not be left to the collector.
    try:
        with slow_server() as (near, may_answer):
            ENDINGS[ending](near)
            assert may_answer.is_set()
    finally:
        gc.enable()
    assert not caplog.records


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("server_ends", [True, False])
def test_a_running_executor_lets_go_when_the_server_ends_or_time_is_up(
    workers, server_ends, monkeypatch
):
    closed, seen = wl.Event(), []

    def close(connection):
        seen.append(connection.sock.dup())  # So that the server can finish.
        connection.sock.close()
        closed.set()

    async def main():
        await close_in_a_task(near)
        if server_ends:
            assert not closed.is_set()
            may_answer.set()
        await wl.timeout(20, closed.wait())
        may_answer.set()

    monkeypatch.setattr(linger.HalfClosed, "close", close)
    monkeypatch.setattr(linger, "SECONDS_TO_LINGER", 60 if server_ends else 0.01)
    with slow_server() as (near, may_answer):
        wl.run(main(), workers=workers)
    with seen.pop() as sock:
        assert (sock.recv(65536) == b"") == server_ends  # Else the tickets are still unread.


@pytest.mark.parametrize("tickets", ["unread", "read", "after the close"])
def test_a_server_that_has_sent_its_tickets_does_not_hold_up_the_end(tickets, monkeypatch):
    near, far = UnixStream.pair()

    async def main():
        handshake = wl.spawn(far.start_tls(SERVER))
        client = await near.start_tls(CLIENT, "localhost")
        await client.write_all(b"last words")
        if tickets != "after the close":
            await handshake
        if tickets == "read":
            await wl.select(client.read(1), wl.sleep(0.01))
            assert client.ssl_object.session.has_ticket
        client.close()
        return await handshake

    monkeypatch.setattr(linger, "SECONDS_TO_LINGER", 10_000)
    monkeypatch.setattr(linger, "SECONDS_AFTER_A_TICKET", 0.01)
    with wl.run(main()) as server:  # It is still open as the executor ends.
        assert wl.run(server.read(100)) == b"last words"


def test_a_server_that_never_answers_aclose_gets_no_second_long_wait(monkeypatch):
    near, far = UnixStream.pair()

    async def main():
        handshake = wl.spawn(far.start_tls(without_tickets))
        client = await near.start_tls(CLIENT, "localhost")
        await client.write_all(b"last words")
        with pytest.raises(TimeoutError):
            await wl.timeout(0.001, client.aclose())
        return await handshake

    without_tickets = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    without_tickets.num_tickets = 0
    AUTHORITY.issue_cert("localhost").configure_cert(without_tickets)
    monkeypatch.setattr(linger, "SECONDS_TO_LINGER", 10_000)
    monkeypatch.setattr(linger, "SECONDS_AFTER_A_TICKET", 0.01)
    with wl.run(main()) as server:
        assert wl.run(server.read(100)) == b"last words"


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_that_closes_its_copy_leaves_the_connection_alone():
    near, far = UnixStream.pair()

    async def connect():
        client, server = await wl.join(near.start_tls(CLIENT, "localhost"), far.start_tls(SERVER))
        await client.write_all(b"before ")
        return client, server

    with wl.Executor() as executor:
        client, server = executor.block_on(connect())
        if (pid := os.fork()) == 0:
            try:
                client.close()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        executor.block_on(client.write_all(b"after"))
        assert executor.block_on(server.read_exact(12)) == b"before after"
        executor.block_on(wl.join(client.aclose(), server.aclose()))

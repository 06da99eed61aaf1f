"""Reading and writing, on TCP and Unix streams alike."""

import array
import asyncio
import contextlib
import errno
import gc
import select
import socket
import threading

import pytest
from lacks import needs_resets
from sockets import block_until_input, reset
from support import settle

import wakeloop as wl
from wakeloop.net import TcpStream, UnixStream

MORE_THAN_A_BUFFER = bytes(range(256)) * 40_000


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        return TcpStream(client), TcpStream(server.accept()[0])


@pytest.fixture(params=[tcp_pair, UnixStream.pair], ids=["tcp", "unix"])
def pair(request):
    near, far = request.param()
    with near, far:
        yield near, far


async def deliver(data, source, target):
    """Send it, and return once it has arrived, before the reactor has had a turn."""
    await source.write_all(data)
    assert block_until_input(target)


def test_bytes_go_both_ways_at_once(pair):
    near, far = pair
    size = len(MORE_THAN_A_BUFFER)
    writes = [end.write_all(MORE_THAN_A_BUFFER) for end in pair]
    results = wl.run(wl.join(near.read_exact(size), far.read_exact(size), *writes))
    assert results == (MORE_THAN_A_BUFFER, MORE_THAN_A_BUFFER, None, None)


def test_read_gives_at_most_what_was_asked(pair):
    near, far = pair

    async def main():
        await far.write_all(b"abcdef")
        return [
            await near.read(0),
            await near.read(2),
            await near.read_exact(1),
            await near.read(9),
        ]

    assert wl.run(main()) == [b"", b"ab", b"c", b"def"]


def test_after_a_shutdown_the_peer_reads_the_end_and_can_still_answer(pair):
    near, far = pair

    async def main():
        await near.write_all(b"abc")
        await near.shutdown()
        with pytest.raises(asyncio.IncompleteReadError) as caught:
            await far.read_exact(5)
        assert (caught.value.partial, caught.value.expected) == (b"abc", 5)
        assert await far.read(1) == b""
        await far.write_all(b"bye")
        far.shutdown()
        return await near.read_exact(3), await near.read(1)

    assert wl.run(main()) == (b"bye", b"")


def test_any_buffer_is_written_by_its_bytes_and_then_let_go(pair):
    near, far = pair
    numbers, growing = array.array("I", [1, 2]), bytearray(b"xy")

    async def main():
        await near.write_all(numbers)
        write = near.write_all(growing)
        await write
        growing.clear()
        return await far.read_exact(10)

    assert wl.run(main()) == numbers.tobytes() + b"xy"


def test_bad_arguments_are_refused(pair):
    with pytest.raises(ValueError, match="cannot read -1 bytes"):
        pair[0].read(-1)
    with pytest.raises(TypeError, match=r"whole number of bytes, not 1\.5"):
        pair[0].read_exact(1.5)
    with pytest.raises(TypeError, match="bytes-like"):
        pair[0].write_all("text")


def test_a_cancelled_read_exact_leaves_its_bytes_in_the_stream(pair):
    near, far = pair

    async def main():
        await deliver(b"abc", far, near)
        with pytest.raises(TimeoutError):
            await wl.timeout(0.001, near.read_exact(5))
        await far.write_all(b"de")
        return await near.read_exact(5)

    assert wl.run(main()) == b"abcde"


def test_a_read_cancelled_as_its_bytes_arrive_loses_none(pair):
    near, far = pair

    async def main():
        reader = wl.spawn(near.read(10))
        await settle()
        await deliver(b"abc", far, near)
        reader.cancel()
        await asyncio.wait([reader])
        return reader.cancelled(), await near.read(10)

    assert wl.run(main()) == (True, b"abc")


def test_several_readers_are_each_served(pair):
    near, far = pair

    async def main():
        readers = [wl.spawn(near.read(1)) for _ in range(3)]
        await settle()
        await far.write_all(b"abc")
        return await wl.join(*readers)

    assert wl.run(main()) == (b"a", b"b", b"c")


def test_a_waiting_reader_gets_the_bytes_that_another_has_buffered(pair):
    near, far = pair

    async def main():
        waiting = wl.spawn(near.read_exact(2))
        await settle()
        rival, cx = near.read_exact(2), wl.Context(wl.Waker.noop())
        assert rival.poll(cx) is wl.PENDING
        await deliver(b"abcd", far, near)
        return rival.poll(cx), await waiting

    assert wl.run(main()) == (wl.Ready(b"ab"), b"cd")


def test_closing_wakes_readers_and_writers_with_an_error(pair):
    near, _ = pair

    async def main():
        waits = [near.read(1), near.read_exact(1), near.write_all(MORE_THAN_A_BUFFER * 4)]
        tasks = [wl.spawn(wait) for wait in waits]
        await settle()
        near.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert [error.errno for error in wl.run(main())] == [errno.EBADF] * 3
    assert near.fileno() == -1
    with pytest.raises(OSError, match="Stream is closed"):
        wl.run(near.read(1))


def test_another_thread_can_close_it_under_a_waiter(pair):
    near, _ = pair

    async def main():
        reader = wl.spawn(near.read(1))
        await settle()
        await wl.spawn_blocking(near.close)
        with pytest.raises(OSError, match="closed"):
            await reader

    wl.run(main())


def test_writing_to_a_peer_that_has_gone_is_an_error(pair):
    near, far = pair
    far.close()
    with pytest.raises(ConnectionError):
        wl.run(near.write_all(MORE_THAN_A_BUFFER))


@needs_resets
def test_a_reset_reaches_a_waiting_reader():
    async def main():
        reader = wl.spawn(near.read(1))
        await settle()
        reset(far)
        await reader

    near, far = tcp_pair()
    with near, pytest.raises(ConnectionResetError):
        wl.run(main())


def test_a_new_socket_with_an_old_number_is_watched():
    async def main():
        numbers = set()
        for _ in range(5):
            near, far = UnixStream.pair()
            with near, far:
                numbers.add(near.fileno())
                assert await wl.join(near.read(1), far.write_all(b"x")) == (b"x", None)
        return numbers

    assert len(wl.run(main())) == 1


def test_a_stream_goes_from_one_executor_to_the_next(pair):
    near, far = pair
    for message in (b"one", b"two"):
        assert wl.run(wl.join(near.read_exact(3), far.write_all(message)))[0] == message


def test_two_executors_read_and_write_one_stream_at_once(pair):
    near, far = pair
    size = len(MORE_THAN_A_BUFFER)

    async def echo():
        while data := await far.read(1 << 16):
            await far.write_all(data)

    writer = threading.Thread(target=wl.run, args=[near.write_all(MORE_THAN_A_BUFFER)])
    writer.start()
    assert wl.run(wl.select(near.read_exact(size), echo())) == (0, MORE_THAN_A_BUFFER)
    writer.join()


def test_workers_share_a_stream(pair):
    near, far = pair

    async def ask():
        for number in range(200):
            await near.write_all(bytes([number]))
            assert await near.read_exact(1) == bytes([number])
        near.shutdown()

    async def echo():
        count = 0
        while data := await far.read(10):
            await far.write_all(data)
            count += 1
        return count

    async def main():
        return await wl.join(wl.spawn(ask()), wl.spawn(echo()))

    assert wl.run(main(), workers=2) == (None, 200)


def test_a_stock_task_on_our_loop_can_use_a_stream(pair):
    near, far = pair

    async def read():
        return await near.read(5)

    async def main():
        reader = asyncio.Task(read())
        await settle()
        await far.write_all(b"hi")
        return await reader

    assert wl.run(main()) == b"hi"


def test_stock_asyncio_is_told_that_it_needs_an_executor(pair):
    async def main():
        for operation in (pair[0].read(1), pair[0].write_all(b"x")):
            with pytest.raises(RuntimeError, match="needs a wakeloop executor"):
                await operation

    asyncio.run(main())


def test_a_dropped_stream_warns_and_closes():
    async def main():
        near, far = UnixStream.pair()
        with far:
            with contextlib.suppress(TimeoutError):
                await wl.timeout(0, near.read(1))
            with pytest.warns(ResourceWarning):
                del near
                gc.collect()
            return await far.read(1)

    assert wl.run(main()) == b""


def test_a_stream_made_by_new_alone_says_so():
    with pytest.raises(RuntimeError, match="has no socket"):
        wl.run(TcpStream.__new__(TcpStream).read(1))


def test_writes_take_turns_even_when_one_is_cancelled_or_dropped(pair):
    near, far = pair

    async def main():
        size = len(MORE_THAN_A_BUFFER)
        writes = [wl.spawn(near.write_all(data)) for data in (MORE_THAN_A_BUFFER, b"no", b"end")]
        await settle()
        writes[1].cancel()
        start = await far.read(size)
        writes.append(wl.spawn(near.write_all(b"!")))
        assert start + await far.read_exact(size + 4 - len(start)) == MORE_THAN_A_BUFFER + b"end!"
        near.write_all(MORE_THAN_A_BUFFER).poll(wl.Context(wl.Waker.noop()))
        with pytest.raises(BrokenPipeError, match="cut short"):
            await near.write_all(b"after the drop")

    wl.run(main())


def test_a_read_with_no_time_to_wait_sees_the_bytes_that_are_there(pair):
    near, far = pair

    async def main():
        for _ in range(3):
            await deliver(b"x", far, near)
            assert await wl.select(near.read(9), wl.ready(None)) == (0, b"x")
        for _ in range(3):
            await deliver(b"y", far, near)
            await settle()
            async with wl.timeout(0):
                assert await near.read(9) == b"y"

    wl.run(main())


def test_a_byte_wakes_one_of_many_readers(pair):
    near, far = pair

    async def main():
        readers = [wl.spawn(near.read(1)) for _ in range(100)]
        await settle()
        with wl.trace.record() as recording:
            for _ in readers:
                await deliver(b"x", far, near)
                await settle()
        await wl.join(*readers)
        return sum(event.kind == "wake" for event in recording.events)

    assert 100 <= wl.run(main()) < 200


def test_a_reset_that_a_buffered_write_meets_is_not_read_as_the_end():
    async def main():
        stream, peer = tcp_pair()
        reset(peer)
        with pytest.raises(ConnectionResetError), stream:
            await stream.write_buffered(b"late")
            await wl.yield_now()
            got.append(await stream.read(1))

    got = []
    wl.run(main())
    assert got == []


@needs_resets
@pytest.mark.parametrize("first", ["write_all", "read"])
def test_a_reset_that_another_call_has_met_is_not_read_as_the_end(first):
    async def main():
        stream, peer = tcp_pair()
        reset(peer)
        select.select([stream], [], [])
        with stream:
            with pytest.raises(ConnectionError):
                await (stream.read(1) if first == "read" else stream.write_all(b"late"))
            with pytest.raises(ConnectionError):
                await stream.read(1)

    wl.run(main())

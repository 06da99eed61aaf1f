"""`write`, `write_all`, `write_buffered` and `flush`, and what ending a stream leaves."""

import asyncio
import contextlib
import gc
import itertools
import os
import random
import select
import socket
import threading

import pytest
from certificates import CLIENT, SERVER
from interruptions import interrupted_at
from lacks import needs_fork, needs_input_after_a_reset, needs_unix_sockets
from probes import NOBODY, started
from streams import LARGE, connected, read_to_end
from support import pass_turns

import wakeloop as wl
from wakeloop.net import Stream, TlsStream, UnixStream


def poll_once(future):
    with contextlib.closing(future):
        return future.poll(NOBODY)


def has_input(stream, seconds=0):
    return bool(select.select([stream], [], [], seconds)[0])


async def fill_up(stream):
    """Write until a write would wait, and return what was taken."""
    taken = b""
    while (answer := poll_once(stream.write(LARGE))) is not wl.PENDING:
        assert answer.value > 0
        taken += LARGE[: answer.value]
    return taken


def test_write_counts_what_it_took_and_one_that_is_given_up_takes_nothing(on_a_pair):
    async def test(near, far):
        assert isinstance(near, Stream) and await near.write(b"") == 0
        taken = await fill_up(near)
        _, received = await wl.join(near.shutdown(), read_to_end(far))
        assert received == (taken, True)

    on_a_pair(test)


def test_a_write_all_that_had_sent_nothing_leaves_the_stream_sound(on_a_pair):
    async def test(near, far):
        taken = await fill_up(near)
        assert poll_once(near.write_all(b"given up")) is wl.PENDING
        _, received = await wl.join(near.write_all(b"next"), far.read_exact(len(taken) + 4))
        assert received == taken + b"next"

    on_a_pair(test)


def test_after_a_cut_write_all_no_write_is_taken_and_reading_goes_on(on_a_pair):
    async def test(near, far):
        cut = near.write_all(LARGE)
        assert cut.poll(NOBODY) is wl.PENDING
        next_in_line = await started(near.write_all(b"second"))
        cut.close()
        for write in (next_in_line, near.write(b"third"), near.write_buffered(b"fourth")):
            with pytest.raises(BrokenPipeError, match="cut short"):
                await write
        _, (received, is_clean) = await wl.join(near.shutdown(), read_to_end(far))
        assert 0 < len(received) < len(LARGE) and LARGE.startswith(received)
        assert is_clean != isinstance(far, TlsStream)
        await far.write_all(b"too short")
        assert await near.read(100) == b"too short"

    on_a_pair(test)


def test_a_shutdown_waits_for_a_write_that_is_under_way(on_a_pair):
    async def test(near, far):
        writer = await started(near.write_all(LARGE))
        *_, received = await wl.join(writer, near.shutdown(), read_to_end(far))
        assert received == (LARGE, True)
        with pytest.raises(BrokenPipeError, match="shut down"):
            await near.write_buffered(b"late")

    on_a_pair(test)


def test_a_bytearray_can_be_resized_once_its_write_has_failed(on_a_pair):
    async def test(near, _):
        data = bytearray(LARGE)
        with pytest.raises(TimeoutError) as _holds_the_frames:
            await wl.timeout(0.001, near.write_all(data))
        data.clear()

    on_a_pair(test)


@needs_unix_sockets
def test_buffered_writes_leave_together_as_the_turn_ends(run):
    async def main():
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)  # It shows each system call.
        with UnixStream(ours) as stream, theirs:
            data = bytearray(b"one")
            await stream.write_buffered(data)
            data[:] = b"two"
            await stream.write_buffered(data)
            assert not has_input(theirs)
            await wl.yield_now()
            return theirs.recv(100, socket.MSG_DONTWAIT)

    assert run(main()) == b"onetwo"


@pytest.mark.parametrize("ending", ["stop", "exit", "tick"])
def test_buffered_bytes_leave_even_if_the_loop_stops_in_that_turn(ending):
    async def write():
        await near.write_buffered(b"last words")
        if ending == "exit":
            raise SystemExit
        asyncio.get_running_loop().stop()

    near, far = UnixStream.pair()
    with near, far, wl.Executor() as executor:
        task = executor.spawn(write())
        with contextlib.suppress(SystemExit):
            executor.tick() if ending == "tick" else task.get_loop().run_forever()
        assert has_input(far)
        task.exception()


def test_a_large_buffered_write_drains_with_nobody_waiting_for_it(on_a_pair):
    async def test(near, far):
        await near.write_buffered(LARGE)
        assert await far.read_exact(len(LARGE)) == LARGE

    on_a_pair(test)


def test_a_read_in_the_next_executor_goes_on_draining():
    near, far = UnixStream.pair()

    async def echo_the_size():
        await far.write_all(b"%d" % len(await far.read_exact(len(LARGE))))

    with near, far:
        wl.run(near.write_buffered(LARGE))
        assert int(wl.run(wl.join(near.read(100), echo_the_size()))[0]) == len(LARGE)


def test_a_buffered_write_waits_only_above_64_kib_and_then_takes_nothing():
    async def main():
        async with connected(0) as (near, far):
            taken = await fill_up(near)
            for size in (65536, 1):
                assert poll_once(near.write_buffered(bytes(size))) == wl.Ready(None)
            assert poll_once(near.write_buffered(b"given up")) is wl.PENDING
            assert poll_once(near.flush()) is wl.PENDING
            _, received = await wl.join(near.shutdown(), read_to_end(far))
            assert received == (taken + bytes(65537), True)

    wl.run(main())


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_write_keeps_the_order(seed, on_a_pair):
    async def test(near, far):
        async def write():
            async with near:
                for _ in range(100):
                    data = rng.randbytes(rng.choice([1, 300, 70_000]))
                    method = rng.choice([near.write, near.write_all, *[near.write_buffered] * 3])
                    sent.extend(data[: await method(data)])
                    await rng.choice([near.flush, wl.yield_now, *[lambda: wl.ready(0)] * 4])()

        async def read():
            with far:
                return await read_to_end(far)

        rng, sent = random.Random(seed), bytearray()
        assert (await wl.join(wl.spawn(write()), wl.spawn(read())))[1] == (sent, True)

    on_a_pair(test)


@needs_unix_sockets
@pytest.mark.parametrize("method", ["write", "write_all", "write_buffered", "flush", "close"])
@pytest.mark.parametrize("layers", [0, 1])
def test_a_failure_to_send_is_raised_by_what_comes_next(method, layers):
    async def main():
        async with connected(layers) as (near, far):
            far.close()
            await near.write_buffered(b"lost")
            await wl.yield_now()
            with pytest.raises(BrokenPipeError):
                await getattr(near, method)(*[b"next"] * method.startswith("write"))

    wl.run(main())


def test_close_sends_what_is_buffered(on_a_pair):
    async def test(near, far):
        await near.write_buffered(b"last words")
        near.close()
        assert await read_to_end(far) == (b"last words", True)

    on_a_pair(test)


@needs_input_after_a_reset
def test_close_raises_if_bytes_are_left_and_tls_shows_the_cut(on_a_pair):
    async def test(near, far):
        await near.write_buffered(LARGE)
        with pytest.raises(OSError, match="closed with bytes unsent"):
            near.close()
        received, is_clean = await read_to_end(far)
        assert near.fileno() == -1 and received and LARGE.startswith(received)
        assert not (is_clean and isinstance(far, TlsStream))

    on_a_pair(test)


def test_an_error_that_leaves_the_block_is_not_hidden_and_waits_for_nothing(on_a_pair):
    async def test(near, _):
        with pytest.raises(KeyError):
            async with near:
                await near.write_buffered(LARGE)
                raise KeyError
        assert near.fileno() == -1

    on_a_pair(test)


def test_a_cancelled_aclose_closes(on_a_pair):
    async def test(near, _):
        await near.write_buffered(LARGE)
        with pytest.raises(TimeoutError):
            await wl.timeout(0.001, near.aclose())
        assert near.fileno() == -1

    on_a_pair(test)


def test_what_was_buffered_before_start_tls_goes_first_and_in_the_clear():
    async def serve(stream):
        await stream.write_buffered(b"go ahead\n")
        with await stream.start_tls(SERVER) as secure:
            return await secure.read(100)

    async def ask(stream):
        assert await stream.read_until(b"\n") == b"go ahead\n"
        async with await stream.start_tls(CLIENT, "localhost") as secure:
            await secure.write_buffered(b"secret")

    near, far = UnixStream.pair()
    assert wl.run(wl.join(serve(near), ask(far)))[0] == b"secret"


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("layers", [0, 1])
def test_a_forked_child_does_not_send_its_parents_buffer(layers):
    async def main():
        async with connected(layers) as (near, far):
            await near.write_buffered(b"once")
            if (pid := os.fork()) == 0:
                try:
                    near.close()
                finally:
                    os._exit(0)
            os.waitpid(pid, 0)
            near.close()
            return await read_to_end(far)

    assert wl.run(main()) == (b"once", True)


@pytest.mark.parametrize("method", ["write_all", "write_buffered"])
def test_a_close_at_any_point_of_a_tls_write_repeats_nothing_and_vouches_for_no_part(method):
    async def interrupt(point):
        def close():
            with contextlib.suppress(OSError):
                near.close()

        async with connected() as (near, far):
            await wl.join(far.write_all(b"!"), near.read(1))
            with interrupted_at(point, close) as interruptions, contextlib.suppress(OSError):
                await getattr(near, method)(b"message")
                await near.flush()
            close()
            received, is_clean = await read_to_end(far)
            assert received in (b"", b"message") if is_clean else b"message".startswith(received)
        return interruptions

    async def main():
        for point in itertools.count():
            if not await interrupt(point):
                return point

    assert wl.run(main()) > 2


@needs_unix_sockets
def test_a_flush_ends_when_another_has_sent_the_last_byte():
    """The socket is full again by then, so the reactor would not say so."""

    async def main():
        ours, theirs = socket.socketpair()
        with UnixStream(ours) as stream, theirs:
            taken = await fill_up(stream)
            await stream.write_buffered(LARGE[: len(taken)])
            flusher = await started(stream.flush())
            theirs.recv(len(taken), socket.MSG_WAITALL)
            await pass_turns(10)
            assert flusher.done()

    wl.run(main())


@needs_unix_sockets
def test_two_threads_can_drain_the_two_layers_of_tls_inside_tls():
    """The lower layer's drain wakes the upper one's, while another thread is on its way down."""

    async def main():
        async with connected() as (lower, far_lower):
            near, far = await wl.join(
                lower.start_tls(CLIENT, "localhost"), far_lower.start_tls(SERVER)
            )
            rival = threading.Thread(target=near._drain, daemon=True)

            def on_room():
                rival.start()
                rival.join(0.05)  # It should be waiting for this thread, and hold nothing.
                near._drain()

            await near.write_buffered(LARGE)
            flush = near.flush()
            assert flush.poll(wl.Context(wl.Waker.from_fn(on_room))) is wl.PENDING
            received = b""
            while (answer := poll_once(far.read(len(LARGE)))) is not wl.PENDING:
                received += answer.value
            lower._drain()
            rival.join()
            flush.close()
            with near, far:
                assert received + await far.read_exact(len(LARGE) - len(received)) == LARGE

    wl.run(main())


@needs_unix_sockets
def test_a_drain_that_ends_late_does_not_strand_what_a_worker_has_buffered_since():
    async def main():
        ours, theirs = socket.socketpair()
        has_written = threading.Event()

        async def write():
            await near.write_buffered(LARGE)
            await wl.yield_now()
            has_written.set()

        def on_sent():  # The stream's lock lapses here, as it can at the reactor's lock.
            flush.close()
            wl.spawn(write())
            has_written.wait()

        with UnixStream(ours) as near, UnixStream(theirs) as far:
            taken = await fill_up(near)
            await near.write_buffered(b"x")
            flush = near.flush()
            assert flush.poll(wl.Context(wl.Waker.from_fn(on_sent))) is wl.PENDING
            theirs.recv(len(taken))
            assert await far.read_exact(1 + len(LARGE)) == b"x" + LARGE

    wl.run(main(), workers=1)


def test_aclose_cuts_another_tasks_write_and_does_not_wait_for_it(on_a_pair, monkeypatch):
    async def test(near, far):
        writer = await started(near.write_all(LARGE))
        await near.aclose()
        with pytest.raises(OSError):
            await writer

    monkeypatch.setattr("wakeloop.net.linger.SECONDS_TO_LINGER", 10_000)
    on_a_pair(test)


@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [10, len(LARGE)])
def test_bytes_that_a_dropped_stream_never_sent_are_reported(size, workers, reports):
    async def write_and_forget():
        await UnixStream(near.dup()).write_buffered(bytes(size))

    async def main():
        await wl.spawn(write_and_forget())

    near, far = socket.socketpair()
    with near, far:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        wl.run(main(), workers=workers)
        gc.collect()
    if size > 10:
        assert "a UnixStream was dropped with bytes unsent" in reports.pop().getMessage()

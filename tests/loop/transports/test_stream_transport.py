import array
import asyncio
import contextlib
import gc
import io
import os
import random
import socket
import sys
import threading
import tracemalloc
import weakref

import pytest
from lacks import needs_resets, needs_socket_files, skip_stock_loop_on_windows
from sockets import (
    MORE_THAN_A_SOCKET_HOLDS,
    BufferedRecorder,
    Recorder,
    connect,
    read_to_end,
    reset,
    tcp_pair,
    turns,
)
from support import run_script

import wakeloop as wl

PAYLOAD = random.Random(1).randbytes(MORE_THAN_A_SOCKET_HOLDS)


# Reading.


@pytest.mark.parametrize("factory", [Recorder, BufferedRecorder])
async def test_a_protocol_gets_every_byte_and_then_the_end(loop, factory):
    _, protocol, far = await connect(factory)
    with far:
        await loop.sock_sendall(far, PAYLOAD)
    assert await protocol.lost is None
    assert protocol.data == PAYLOAD
    assert protocol.calls == ["made", "eof", "lost"]


async def test_pausing_in_connection_made_holds_data_back(loop):
    class Paused(Recorder):
        def connection_made(self, transport):
            transport.pause_reading()

    transport, protocol, far = await connect(Paused)
    with far:
        far.send(b"early")
    await turns()
    assert (protocol.data, transport.is_reading()) == (b"", False)
    transport.resume_reading()
    await protocol.lost
    assert protocol.data == b"early"


async def test_a_transport_paused_earlier_in_the_same_turn_does_not_read(loop):
    transport, protocol, far = await connect()
    with far:
        far.send(b"ready")
        loop.call_soon(transport.pause_reading)
        await turns()
        assert protocol.data == b""
        transport.close()


async def test_a_protocol_can_be_swapped_for_a_buffered_one(loop):
    transport, first, far = await connect()
    with far:
        far.send(b"one")
        await first.until(lambda: first.data)
        transport.set_protocol(second := BufferedRecorder(size=2))
        far.send(b"three")
    await second.lost
    assert (first.data, second.data) == (b"one", b"three")


async def test_a_half_closed_connection_can_still_answer(loop):
    class HalfOpen(Recorder):
        def eof_received(self):
            super().eof_received()
            return True

    transport, protocol, far = await connect(HalfOpen)
    far.shutdown(socket.SHUT_WR)
    await protocol.until(lambda: "eof" in protocol.calls)
    await turns()
    transport.write(b"answer")
    transport.close()
    assert await read_to_end(far) == b"answer"
    assert protocol.calls == ["made", "eof", "lost"]


# Writing.


@pytest.mark.parametrize("seed", range(3))
async def test_any_mix_of_writes_arrives_whole_and_in_order(loop, seed):
    skip_stock_loop_on_windows(loop, "drops a piece when the socket is full")
    chance = random.Random(seed)
    transport, _, far = await connect()
    reading, expected = loop.create_task(read_to_end(far)), bytearray()

    def piece():
        start = chance.randrange(1000)
        data = PAYLOAD[start : start + chance.choice([1, 7, 3000, 200_000])]
        expected.extend(data)
        return chance.choice([bytes, bytearray, memoryview])(data)

    for _ in range(40):
        if chance.random() < 0.5:
            transport.write(piece())
        else:
            transport.writelines(piece() for _ in range(chance.randrange(1, 5)))
        await turns(chance.randrange(3))
    transport.close()
    assert await reading == expected


async def test_writelines_takes_more_pieces_than_one_system_call(loop):
    skip_stock_loop_on_windows(loop, "drops a piece when the socket is full")
    transport, _, far = await connect()
    transport.writelines([PAYLOAD[at : at + 100] for at in range(0, len(PAYLOAD), 100)])
    transport.close()
    assert await read_to_end(far) == PAYLOAD


@pytest.mark.parametrize("method", ["write", "writelines"])
async def test_queued_data_is_safe_from_later_changes(our_loop, method):
    transport, _, far = await connect()
    for _ in range(2):
        data = bytearray(PAYLOAD)
        getattr(transport, method)(data if method == "write" else [data])
        data[:] = b"changed"
    transport.close()
    assert await read_to_end(far) == PAYLOAD * 2


async def test_views_of_any_shape_are_sent_as_their_bytes(our_loop):
    numbers = array.array("i", range(300_000))
    transport, _, far = await connect()
    transport.write(memoryview(numbers))
    transport.writelines([b"", memoryview(b"abcdef")[::2], b""])
    transport.close()
    assert await read_to_end(far) == numbers.tobytes() + b"ace"


async def test_queued_bytes_are_not_copied(our_loop):
    transport, _, far = await connect()
    tracemalloc.start()
    for _ in range(10):
        transport.write(PAYLOAD)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    transport.close()
    assert peak < len(PAYLOAD) / 10
    assert await read_to_end(far) == PAYLOAD * 10


async def test_what_is_not_bytes_is_refused_and_nothing_of_it_is_sent(our_loop):
    """From 3.15 asyncio's own `writelines` keeps the good part, and then never sends anything."""
    transport, _, far = await connect()
    with pytest.raises(TypeError, match="not 'str'"):
        transport.write("text")
    with pytest.raises(TypeError):
        transport.writelines([b"good", "text"])
    transport.write(b"after")
    transport.close()
    assert await read_to_end(far) == b"after"


async def test_a_full_queue_pauses_the_protocol_once_and_draining_resumes_it(loop):
    transport, protocol, far = await connect()
    transport.write(PAYLOAD)
    queued = transport.get_write_buffer_size()
    transport.write(b"more")
    assert transport.get_write_buffer_size() == queued + 4
    assert protocol.calls == ["made", "pause"]
    transport.close()
    assert await read_to_end(far) == PAYLOAD + b"more"
    assert protocol.calls == ["made", "pause", "resume", "lost"]


async def test_write_buffer_limits_have_defaults_and_apply_at_once(loop):
    transport, protocol, far = await connect()
    with far:
        assert transport.get_write_buffer_limits() == (16384, 65536)
        with pytest.raises(ValueError, match="must be >="):
            transport.set_write_buffer_limits(high=1, low=2)
        transport.set_write_buffer_limits(low=len(PAYLOAD))
        assert transport.get_write_buffer_limits() == (len(PAYLOAD), 4 * len(PAYLOAD))
        transport.write(PAYLOAD)
        assert protocol.calls == ["made"]
        transport.set_write_buffer_limits(high=0)
        assert protocol.calls == ["made", "pause"]
        transport.abort()


async def test_write_eof_waits_for_the_queue_and_leaves_reading_open(loop):
    transport, protocol, far = await connect()
    transport.write(PAYLOAD)
    transport.write_eof()
    with pytest.raises(RuntimeError, match="after write_eof"):
        transport.write(b"late")
    assert await read_to_end(far.dup()) == PAYLOAD
    with far:
        far.send(b"reply")
    await protocol.lost
    assert protocol.data == b"reply"


@pytest.mark.parametrize("is_real_file", [True, False])
async def test_sendfile_goes_between_earlier_and_later_writes(loop, tmp_path, is_real_file):
    if type(loop).__module__.startswith("asyncio") and not is_real_file:
        pytest.skip("from 3.12 asyncio can refill a buffer that its transport has yet to send")
    (tmp_path / "file").write_bytes(PAYLOAD)
    transport, _, far = await connect()
    reading = loop.create_task(read_to_end(far))
    transport.write(PAYLOAD)
    with open(tmp_path / "file", "rb") if is_real_file else io.BytesIO(PAYLOAD) as file:
        assert await loop.sendfile(transport, file, 10, 400_000) == 400_000
    assert transport.is_reading()
    transport.write(b"tail")
    transport.close()
    assert await reading == PAYLOAD + PAYLOAD[10:400_010] + b"tail"


async def test_a_sendfile_cancelled_before_it_began_gives_the_transport_back(our_loop):
    transport, _, far = await connect()
    transport.write(PAYLOAD)
    with open(__file__, "rb") as file:
        sending = our_loop.create_task(our_loop.sendfile(transport, file))
        await turns()
        with pytest.raises(RuntimeError, match="sendfile is in progress"):
            transport.write(b"too soon")
        sending.cancel()
        await asyncio.wait([sending])
    transport.write(b"tail")
    transport.close()
    assert await read_to_end(far) == PAYLOAD + b"tail"


# Ending.


async def test_abort_drops_the_queue_and_reports_the_loss_once(loop):
    transport, protocol, far = await connect()
    transport.write(PAYLOAD)
    transport.close()
    transport.abort()
    transport.abort()
    assert transport.get_write_buffer_size() == 0
    assert len(await read_to_end(far)) < len(PAYLOAD)
    assert protocol.calls == ["made", "pause", "lost"]


async def test_a_closed_transport_ignores_all_that_it_is_asked(loop):
    transport, protocol, far = await connect()
    address = transport.get_extra_info("peername")
    transport.close()
    await protocol.lost
    transport.write(b"dropped")
    for method in "write_eof", "pause_reading", "resume_reading", "close", "abort":
        getattr(transport, method)()
    assert (transport.get_protocol(), transport.is_closing()) == (None, True)
    assert transport.get_extra_info("peername") == address == far.getsockname()
    assert transport.get_extra_info("socket").fileno() == -1
    assert await read_to_end(far) == b""


@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_ending_from_resume_writing_reports_the_loss_once(our_loop, ending):
    class Ender(Recorder):
        def resume_writing(self):
            getattr(self.transport, ending)()

    transport, protocol, far = await connect(Ender)
    transport.set_write_buffer_limits(0)
    transport.write(PAYLOAD)
    assert await read_to_end(far) == PAYLOAD
    await turns()
    assert protocol.calls == ["made", "pause", "lost"]


@pytest.mark.parametrize("while_writing", [pytest.param(False, marks=needs_resets), True])
async def test_a_reset_reaches_the_protocol_and_is_not_logged(loop, while_writing):
    transport, protocol, far = await connect()
    if while_writing:
        transport.pause_reading()
        transport.write(PAYLOAD)
    reset(far)
    assert isinstance(await protocol.lost, ConnectionError)


@pytest.mark.parametrize(
    "method", ["data_received", "get_buffer", "buffer_updated", "eof_received"]
)
async def test_an_error_in_the_protocol_is_reported_and_ends_the_connection(loop, method):
    error, reports = ZeroDivisionError(), []

    def fail(*args):
        raise error

    loop.set_exception_handler(lambda _, details: reports.append(details))
    base = BufferedRecorder if "buffer" in method else Recorder
    transport, protocol, far = await connect(type("Failing", (base,), {method: fail}))
    with far:
        far.send(b"x")
    assert await protocol.lost is error
    message = f"Fatal error: protocol.{method}() call failed."
    assert reports == [
        {"message": message, "exception": error, "transport": transport, "protocol": protocol}
    ]


async def test_a_finished_transport_is_freed_without_the_collector(our_loop):
    transport, protocol, far = await connect()
    far.close()
    await protocol.lost
    reference = weakref.ref(transport)
    del transport, protocol
    assert reference() is None


async def test_a_dropped_transport_warns_and_closes_its_socket(loop):
    transport, protocol, far = await connect()
    transport.pause_reading()
    with pytest.warns(ResourceWarning) as caught:
        del transport, protocol
        await turns()
        gc.collect()
    assert await read_to_end(far) == b""
    assert any("unclosed transport" in str(warning.message) for warning in caught)


# The descriptor.


async def test_a_descriptor_is_refused_to_others_while_a_transport_uses_it(loop):
    transport, protocol, far = await connect()
    fd = transport.get_extra_info("socket").fileno()
    with far, pytest.raises(RuntimeError, match="is used by transport"):
        loop.add_reader(fd, print)
    transport.close()
    await protocol.lost
    assert loop.remove_reader(fd) is False


@needs_socket_files
async def test_a_socket_closed_behind_its_transport_never_writes_to_its_successor(loop):
    near, far = tcp_pair()
    bystander, listener = socket.socketpair()
    transport, protocol = await loop.create_connection(Recorder, sock=near)
    transport.pause_reading()
    number = os.dup2(bystander.fileno(), near.detach())
    transport.write(b"secret")
    assert isinstance(await protocol.lost, OSError)
    os.close(number)
    bystander.close()
    far.close()
    listener.setblocking(False)
    assert await read_to_end(listener) == b""


async def test_a_socket_subclass_has_its_own_methods_called(loop):
    class Shouting(socket.socket):
        def send(self, data):
            return super().send(bytes(data).upper())

    near, far = tcp_pair()
    transport, _ = await loop.create_connection(Recorder, sock=Shouting(fileno=near.detach()))
    transport.write(b"hello")
    transport.close()
    assert await read_to_end(far) == b"HELLO"


async def test_a_transport_is_an_asyncio_transport_and_takes_attributes(loop):
    transport, _, far = await connect()
    with far:
        transport.label = "mine"
        assert isinstance(transport, asyncio.Transport)
        assert transport.label == vars(transport)["label"] == "mine"
        assert transport.get_extra_info("sockname") == far.getpeername()
        assert transport.get_extra_info("nothing", 5) == 5
        assert "read=polling write=<idle, bufsize=0>" in repr(transport)
        transport.close()


# Misuse.


def test_a_transport_that_was_never_opened_does_not_crash():
    output = run_script("""
        from wakeloop.loop.transports.stream_transport import StreamTransport
        from wakeloop.loop.transports.tls import TlsProtocol

        for cls in StreamTransport, TlsProtocol:
            for name in dir(cls):
                for args in (), (b"x",), ([b"x"],), (1,):
                    try:
                        getattr(cls.__new__(cls), name)(*args)
                    except Exception:
                        pass
        print(repr(StreamTransport()))
    """)
    assert output == "<StreamTransport uninitialized>\n"


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs no GIL")
def test_writes_from_other_threads_do_not_crash_or_lose_bytes():
    async def main():
        transport, _, far = await connect()
        reading = asyncio.create_task(read_to_end(far))
        start = threading.Barrier(3)

        def write():
            start.wait()
            for _ in range(500):
                transport.write(bytes(5000))
                transport.get_write_buffer_size()

        await asyncio.gather(*[asyncio.to_thread(write) for _ in range(3)])
        transport.close()
        return len(await reading)

    assert wl.run(main()) == 3 * 500 * 5000


async def test_a_closing_transport_leaves_the_next_user_of_its_descriptor_alone(loop):
    near, far = tcp_pair()
    transport, protocol = await loop.create_connection(Recorder, sock=near)
    await turns()
    transport.close()
    with far, socket.socket(fileno=near.detach()) as again:
        again.setblocking(False)
        loop.call_later(0.01, far.send, b"x")
        async with asyncio.timeout(10):
            assert await loop.sock_recv(again, 1) == b"x"
    await protocol.lost


@pytest.mark.skipif(sys.platform != "linux", reason="looks into epoll")
async def test_a_closed_transport_is_not_polled_though_a_duplicate_lives(loop):
    near, far = tcp_pair()
    with far, near.dup():
        transport, protocol = await loop.create_connection(Recorder, sock=near)
        await turns()
        inode = f"ino:{os.fstat(near.fileno()).st_ino:x} "
        assert any(line.startswith("tfd:") and inode in line for line in descriptor_notes())
        transport.close()
        near.close()
        await protocol.lost
        assert not any(line.startswith("tfd:") and inode in line for line in descriptor_notes())


def descriptor_notes():
    for name in os.listdir("/proc/self/fdinfo"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/self/fdinfo/{name}") as notes:
            yield from notes.readlines()


@pytest.mark.parametrize("keeps", [False, True])
async def test_full_reads_never_change_under_a_protocol_that_keeps_or_hashes_them(loop, keeps):
    class Checker(Recorder):
        def data_received(self, data):
            assert hash(data) == hash(bytes(bytearray(data)))
            pieces.append(data if keeps else bytes(bytearray(data)))

    pieces, payload = [], random.Random(2).randbytes(30 << 20)
    transport, protocol, far = await connect(Checker)
    transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    with far:
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        await loop.sock_sendall(far, payload)
    assert await protocol.lost is None
    assert b"".join(pieces) == payload
    assert [len(piece) for piece in pieces].count(256 * 1024) > 2

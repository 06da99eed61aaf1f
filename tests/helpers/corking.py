"""Making a write that is really corked, and showing that it is."""

import asyncio
import contextlib
import os
import socket
import struct
import time
from pathlib import Path

from wakeloop.loop.transports.flusher import has_corked_writes, hold_flusher

SIOCOUTQNSD = 0x894B
RESPONSE = b"HTTP/1.1 200 OK\r\n\r\n"
REQUEST = b"GET /index HTTP/1.1\r\n\r\n"


def unsent(transport):
    """How many bytes the kernel has taken from a transport, and has not transmitted."""
    import fcntl  # Windows has none, and must still be able to import this module.

    while hasattr(transport, "_ssl_protocol"):
        transport = transport._ssl_protocol._transport
    return struct.unpack("i", fcntl.ioctl(transport._sock_fd, SIOCOUTQNSD, bytes(4)))[0]


@contextlib.asynccontextmanager
async def busy_loop():
    """Holds the flusher still. Gives `corks`, which writes as a busy server would."""

    def corks(transport, data=RESPONSE, method="write", *, alone=False, idle=False):
        """Whether the write was corked. It then stays so until the loop's next turn."""
        assert not has_corked_writes()
        if not alone:
            neighbour.write(bytes(1 << 15 | 1))  # Too large to be corked itself.
            receive_exactly(far, 1 << 15 | 1)
        if not idle:
            asyncio.get_running_loop().call_soon(int)
        time.sleep(0.0001)  # The work of making a reply.
        getattr(transport, method)(data if method == "write" else [data])
        return has_corked_writes()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, neighbour = await asyncio.open_connection(*listener.getsockname())
        far, _ = listener.accept()
    hold_flusher(True)
    try:
        yield corks
    finally:
        hold_flusher(False)
        neighbour.close()
        far.close()


async def until_pushed():
    """A loop that finds no I/O pushes what is corked."""
    while has_corked_writes():
        await asyncio.sleep(0)


def flusher_threads():
    return threads_named("wakeloop-flush")


def threads_named(name):
    found = []
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (thread / "comm").read_text() == f"{name}\n":
                found.append(thread)
    return found


def receive_exactly(sock, size):
    """Block for `size` bytes. The kernel gives up corking after 200 ms, so this is no proof."""
    sock.settimeout(30)
    with sock.makefile("rb") as stream:
        return stream.read(size)


async def connect_to_parent():
    """For a program that a test runs: a transport to the port that the test listens on."""
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["PORT"]))
    await reader.readexactly(len(REQUEST))  # Only a response to one is corked.
    return writer


def is_set(sock, option):
    return bool(sock.getsockopt(socket.IPPROTO_TCP, option))

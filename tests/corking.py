"""Making a write that is really corked, and showing that it is."""

import asyncio
import fcntl
import os
import socket
import struct
from pathlib import Path

SIOCOUTQNSD = 0x894B
TRIES = 1000


def unsent(transport):
    """How many bytes the kernel has taken from a transport, and has not transmitted."""
    while hasattr(transport, "_ssl_protocol"):
        transport = transport._ssl_protocol._transport
    return struct.unpack("i", fcntl.ioctl(transport._sock_fd, SIOCOUTQNSD, bytes(4)))[0]


def write_beside_other_work(transport, method="write"):
    """Write one byte, and say whether it is corked now."""
    asyncio.get_running_loop().call_soon(int)
    getattr(transport, method)(b"x" if method == "write" else [b"x"])
    return unsent(transport) > 0


def cork(transport, method="write"):
    """Write until a byte is seen corked, since the flusher may be quicker. Returns the count."""
    for count in range(1, TRIES):
        if write_beside_other_work(transport, method):
            return count
    raise AssertionError("no write was corked")


def never_corks(transport):
    return not any(write_beside_other_work(transport) for _ in range(20))


def flusher_threads():
    found = []
    for thread in Path("/proc/self/task").iterdir():
        try:
            if (thread / "comm").read_text() == "wakeloop-flush\n":
                found.append(thread)
        except (FileNotFoundError, ProcessLookupError):
            pass
    return found


def receive_exactly(sock, size):
    """Block for `size` bytes. The kernel gives up corking after 200 ms, so this is no proof."""
    sock.settimeout(30)
    with sock.makefile("rb") as stream:
        return stream.read(size)


async def connect_to_parent():
    """For a program that a test runs: a transport to the port that the test listens on."""
    _, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["PORT"]))
    return writer


def is_set(sock, option):
    return bool(sock.getsockopt(socket.IPPROTO_TCP, option))

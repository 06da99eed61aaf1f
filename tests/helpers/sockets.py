"""Sockets and protocols for the tests of transports."""

import asyncio
import contextlib
import socket
import struct

HOST = "127.0.0.1"
MORE_THAN_A_SOCKET_HOLDS = 1 << 20


class Recorder(asyncio.Protocol):
    """Keeps what it is given, and the names of the other calls in order."""

    def __init__(self):
        self.calls = []
        self.data = bytearray()
        self.changed = asyncio.Event()
        self.lost = asyncio.get_running_loop().create_future()

    def note(self, call):
        self.calls.append(call)
        self.changed.set()

    async def until(self, condition):
        while not condition():
            self.changed.clear()
            await self.changed.wait()

    def connection_made(self, transport):
        self.transport = transport
        self.note("made")

    def data_received(self, data):
        self.data += data
        self.changed.set()

    def eof_received(self):
        self.note("eof")

    def pause_writing(self):
        self.note("pause")

    def resume_writing(self):
        self.note("resume")

    def connection_lost(self, error):
        self.note("lost")
        self.lost.set_result(error)


class BufferedRecorder(Recorder, asyncio.BufferedProtocol):
    def __init__(self, size=1000):
        super().__init__()
        self.space = memoryview(bytearray(size))

    def get_buffer(self, size_hint):
        return self.space

    def buffer_updated(self, count):
        self.data_received(self.space[:count])


def tcp_pair():
    """Two connected, non-blocking sockets that hold little."""
    with socket.create_server((HOST, 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    for sock in near, far:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        sock.setblocking(False)
    return near, far


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


async def connect(factory=Recorder):
    """A transport, its protocol, and the plain socket at the other end."""
    near, far = tcp_pair()
    return *await asyncio.get_running_loop().create_connection(factory, sock=near), far


async def read_to_end(sock):
    """Everything that arrives. It then closes the socket."""
    data = bytearray()
    with sock:
        while chunk := await asyncio.get_running_loop().sock_recv(sock, 1 << 18):
            data += chunk
    return data


async def turns(count=5):
    for _ in range(count):
        await asyncio.sleep(0)


@contextlib.contextmanager
def borrowed(fd):
    """A socket object for someone else's descriptor. Windows has no `os.write` for a socket."""
    sock = socket.socket(fileno=fd)
    try:
        yield sock
    finally:
        sock.detach()


def send_behind(fd, data):
    with borrowed(fd) as sock:
        sock.sendall(data)


def block_until_input(sock):
    """On macOS, loopback delivers a moment after the send has returned."""
    with borrowed(sock.fileno()) as same:
        while True:
            with contextlib.suppress(BlockingIOError):
                return same.recv(1, socket.MSG_PEEK)

"""Sockets as futures, on the executor's reactor."""

from wakeloop.net.async_fd import AsyncFd
from wakeloop.net.server import serve
from wakeloop.net.stream import Stream
from wakeloop.net.tcp import TcpListener, TcpStream
from wakeloop.net.tls import TlsStream
from wakeloop.net.udp import UdpSocket
from wakeloop.net.unix import UnixListener, UnixStream

__all__ = [
    "AsyncFd",
    "Stream",
    "TcpListener",
    "TcpStream",
    "TlsStream",
    "UdpSocket",
    "UnixListener",
    "UnixStream",
    "serve",
]

"""Sockets as futures, on the executor's reactor."""

import importlib
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from wakeloop.net.async_fd import AsyncFd
    from wakeloop.net.server import serve
    from wakeloop.net.stream import Stream
    from wakeloop.net.tcp import TcpListener, TcpStream
    from wakeloop.net.tls import TlsStream
    from wakeloop.net.udp import UdpSocket
    from wakeloop.net.unix import UnixListener, UnixStream
else:

    def __getattr__(name):
        """A plain asyncio program needs none of these. They load together, as streams need tls."""
        if name not in __all__:
            raise AttributeError(f"module 'wakeloop.net' has no attribute {name!r}")
        for module in ("async_fd", "stream", "tls", "tcp", "udp", "unix", "server"):
            names = vars(importlib.import_module(f"wakeloop.net.{module}"))
            globals().update({each: names[each] for each in __all__ if each in names})
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})

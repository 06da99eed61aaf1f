"""Sockets as futures, on the executor's reactor."""

from wakeloop.net.async_fd import AsyncFd
from wakeloop.net.tcp import TcpListener, TcpStream

__all__ = ["AsyncFd", "TcpListener", "TcpStream"]

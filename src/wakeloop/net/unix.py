"""Unix-domain listeners and streams."""

import contextlib
import os
import socket
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

from wakeloop.core.coroutine import closed_if_put_back
from wakeloop.core.future import Future
from wakeloop.net.listener import Listener
from wakeloop.net.stream import Stream
from wakeloop.runtime.runtime import require_executor
from wakeloop.runtime.sleep import sleep
from wakeloop.system.sockets import new_socket_pair, new_unix_socket

T = TypeVar("T")
Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

FIRST_RETRY, LONGEST_RETRY = 0.001, 0.1


async def with_new_socket(path: Path, use: Callable[[socket.socket, bytes], Awaitable[T]]) -> T:
    """Give `use` a socket, which is closed if that fails. An error names the path."""
    require_executor("wakeloop.net")
    address = os.fsencode(path)
    sock = new_unix_socket()
    try:
        return await use(sock, address)
    except BaseException as error:
        sock.close()
        if isinstance(error, OSError) and error.errno is not None:
            error.filename = os.fspath(path)
        raise


class UnixStream(Stream):
    """A Unix-domain connection. Get one from `connect`, from `pair` or from a listener."""

    @classmethod
    def connect(cls, path: Path) -> Future[Self]:
        """Connect to the listener at `path`. Cancelling closes the socket."""
        return closed_if_put_back(with_new_socket(path, cls._connect))

    @classmethod
    async def _connect(cls, sock: socket.socket, address: bytes) -> Self:
        sock.setblocking(False)
        delay = FIRST_RETRY
        while True:
            with contextlib.suppress(BlockingIOError):
                sock.connect(address)
                return cls(sock)
            # The listener's backlog is full, and the kernel has no event for when it is not.
            await sleep(delay)
            delay = min(2 * delay, LONGEST_RETRY)

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        """Two streams that are connected to each other."""
        one, other = new_socket_pair()
        return cls(one), cls(other)


class UnixListener(Listener[UnixStream]):
    """A socket that accepts Unix-domain connections. Get one from `bind`."""

    _stream_type = UnixStream
    _file: tuple[bytes, os.stat_result, int] | None = None  # With the process that made it.

    @classmethod
    def bind(cls, path: Path, *, backlog: int = socket.SOMAXCONN) -> Future[Self]:
        """Listen at `path`, which must not exist. On Linux, one that starts with NUL is no file."""

        async def listen(sock: socket.socket, address: bytes) -> Self:
            sock.bind(address)
            sock.listen(backlog)
            listener = cls(sock)
            if address and not address.startswith(b"\0"):
                listener._file = os.path.realpath(address), os.stat(address), os.getpid()
            return listener

        return closed_if_put_back(with_new_socket(path, listen))

    def close(self) -> None:
        """Close the socket, and remove the file that `bind` made, unless it has been replaced."""
        file, self._file = self._file, None
        if file is not None:
            path, made, process = file
            # Before closing, which would free the inode's number for another file.
            with contextlib.suppress(OSError):
                if process == os.getpid() and os.path.samestat(made, os.stat(path)):
                    os.unlink(path)
        super().close()

"""From a host and a port to a socket."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from wakeloop.blocking import spawn_blocking
from wakeloop.core.host import require_executor

T = TypeVar("T")

Address = tuple[Any, ...]
AddressInfo = tuple[socket.AddressFamily, socket.SocketKind, int, str, Address]


async def resolve(host: str, port: int, kind: socket.SocketKind) -> Sequence[AddressInfo]:
    """Every address of `host`. Only a name needs a thread. An empty host is every interface."""
    if not isinstance(port, int):
        raise TypeError(f"a port is a number, not {port!r}")
    if not 0 <= port <= 65535:
        raise ValueError(f"a port is from 0 to 65535, not {port}")
    require_executor("wakeloop.net")
    numeric = socket.AI_NUMERICHOST | socket.AI_PASSIVE
    try:
        return socket.getaddrinfo(host or None, port, type=kind, flags=numeric)
    except socket.gaierror:
        return await spawn_blocking(socket.getaddrinfo, host, port, 0, kind)


async def first_that_works(
    host: str,
    port: int,
    kind: socket.SocketKind,
    use: Callable[[socket.socket, Address], Awaitable[T]],
) -> T:
    """Give `use` a new socket for each of the host's addresses in turn, until one suits it."""
    errors = []
    for family, _, protocol, _, address in await resolve(host, port, kind):
        try:
            sock = socket.socket(family, kind, protocol)
            try:
                return await use(sock, address)
            except BaseException:
                sock.close()
                raise
        except OSError as error:
            errors.append((error.errno, f"{error.strerror}: {address[0]} port {address[1]}"))
    raise OSError(errors[0][0], "; ".join(text for _, text in errors))

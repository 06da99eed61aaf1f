"""From a host and a port to a socket."""

import contextlib
import contextvars
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from wakeloop.runtime.runtime import require_executor
from wakeloop.tasks.blocking import BlockingJob

T = TypeVar("T")

Address = tuple[Any, ...]
AddressInfo = tuple[socket.AddressFamily, socket.SocketKind, int, str, Address]


async def resolve(
    host: str, port: int, kind: socket.SocketKind, family: int = socket.AF_UNSPEC
) -> Sequence[AddressInfo]:
    """Every address of `host`. Only a name needs a thread. An empty host is every interface."""
    if not isinstance(host, str):
        raise TypeError(f"a host is a name or an address in a str, not {host!r}")
    if "\0" in host:  # The C library would stop reading there, and find another host.
        raise ValueError(f"a host cannot have a NUL character in it, as {host!r} does")
    if not isinstance(port, int):
        raise TypeError(f"a port is a number, not {port!r}")
    if not 0 <= port <= 65535:
        raise ValueError(f"a port is from 0 to 65535, not {port}")
    loop = require_executor("wakeloop.net")
    numeric = socket.AI_NUMERICHOST | socket.AI_PASSIVE
    with contextlib.suppress(socket.gaierror):
        return socket.getaddrinfo(host or None, port, family, kind, flags=numeric)
    try:
        return await look_up(loop, host, port, family, kind)
    except socket.gaierror as error:
        raise socket.gaierror(error.errno, f"{error.strerror}: {host!r}") from None


class LookupJob(BlockingJob[Sequence[AddressInfo]]):
    def report_error(self) -> None:
        """Nobody is to hear that a look-up failed after it was given up."""


def look_up(
    loop: Any, host: str, port: int, family: int, kind: int
) -> Awaitable[Sequence[AddressInfo]]:
    """`loop.getaddrinfo`, in a form that also works on a worker."""
    lookup: Awaitable[Sequence[AddressInfo]] | None
    if (lookup := loop._new_lookup(host, port, family, kind, 0, 0)) is None:
        lookup = LookupJob("getaddrinfo", loop)
        call = socket.getaddrinfo, host, port, family, kind
        loop._start_job(contextvars.copy_context().run, call, lookup, loop._get_lookup_executor())
    return lookup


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

"""From a host and a port to a socket."""

import contextlib
import contextvars
import itertools
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from wakeloop.core.basics import poll_fn
from wakeloop.core.coroutine import into_future
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll
from wakeloop.core.waker import Context
from wakeloop.runtime.runtime import require_executor
from wakeloop.runtime.sleep import sleep
from wakeloop.tasks.blocking import BlockingJob

T = TypeVar("T")

Address = tuple[Any, ...]
AddressInfo = tuple[socket.AddressFamily, socket.SocketKind, int, str, Address]

SECONDS_BETWEEN_ATTEMPTS = 0.25  # RFC 8305's advice.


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
        # IPv4's wildcard first. Windows lists `::` first, and there that takes only IPv6.
        return sorted(socket.getaddrinfo(host or None, port, family, kind, flags=numeric))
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


def alternate_families(found: Sequence[AddressInfo]) -> list[AddressInfo]:
    """So that a family which is unreachable costs one delay, however many addresses it has."""
    first = [info for info in found if info[0] == found[0][0]]
    others = [info for info in found if info[0] != found[0][0]]
    return [info for pair in itertools.zip_longest(first, others) for info in pair if info]


async def first_that_works(
    host: str,
    port: int,
    kind: socket.SocketKind,
    use: Callable[[socket.socket, Address], Awaitable[T]],
) -> T:
    """Give `use` a new socket for each of the host's addresses in turn, until one suits it."""
    found = await resolve(host, port, kind)
    if len(found) == 1:
        return await attempt(found[0], use)
    return await race(alternate_families(found), use)


async def attempt(info: AddressInfo, use: Callable[[socket.socket, Address], Awaitable[T]]) -> T:
    family, kind, protocol, _, address = info
    try:
        sock = socket.socket(family, kind, protocol)
        try:
            return await use(sock, address)
        except BaseException:
            sock.close()
            raise
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}: {address[0]} port {address[1]}") from None


async def race(
    untried: list[AddressInfo], use: Callable[[socket.socket, Address], Awaitable[T]]
) -> T:
    """An attempt that is slow goes on beside the next. Those that lose are closed."""
    attempts: list[Future[T]] = []
    errors: list[tuple[int | None, str]] = []
    delay: Future[None] | None = None

    def poll(cx: Context) -> Poll[T]:
        nonlocal delay
        while True:
            has_room = not attempts
            for running in attempts.copy():
                try:
                    if (outcome := running.poll(cx)) is not PENDING:
                        return outcome
                except OSError as error:
                    errors.append((error.errno, str(error.strerror)))
                    attempts.remove(running)
                    has_room = True
            if not untried and not attempts:
                raise OSError(errors[0][0], "; ".join(text for _, text in errors))
            if not untried:
                return PENDING
            if not has_room:
                delay = delay or sleep(SECONDS_BETWEEN_ATTEMPTS)
                if delay.poll(cx) is PENDING:
                    return PENDING
            delay = None
            attempts.append(into_future(attempt(untried.pop(0), use)))

    try:
        return await poll_fn(poll)
    finally:
        delay = None
        for running in attempts:
            running.close()

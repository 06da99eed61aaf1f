"""Keeping a connection open for a while after its stream has closed.

Input that reaches a closed socket resets the connection, and the reset drops what was written and
has not been delivered.
"""

import contextlib
import socket
from asyncio import CancelledError
from collections.abc import Iterator

from wakeloop.aio.spawn import spawn_local
from wakeloop.combinators.select import timeout
from wakeloop.net.socket import Socket
from wakeloop.runtime.runtime import executor_is_running

SECONDS_TO_LINGER = 30
SECONDS_ONCE_CANCELLED = 1  # A program's last write is often followed by its executor's end.


@contextlib.contextmanager
def lingering(closing: Socket) -> Iterator[None]:
    """Close `closing` in this block. A task then reads the connection until the peer ends it."""
    with contextlib.ExitStack() as unless_spawned:
        duplicate = None
        with contextlib.suppress(OSError):  # It is closed already, or there is no descriptor left.
            if executor_is_running():
                duplicate = unless_spawned.enter_context(Socket(closing._socket.dup()))
        yield
        if duplicate is not None:
            duplicate._socket.shutdown(socket.SHUT_WR)
            spawn_local(linger(duplicate), "linger").call_when_done(lambda _: duplicate.close())
            unless_spawned.pop_all()


async def linger(duplicate: Socket) -> None:
    with contextlib.suppress(OSError):
        try:
            await timeout(SECONDS_TO_LINGER, read_to_end(duplicate))
        except CancelledError:
            await timeout(SECONDS_ONCE_CANCELLED, read_to_end(duplicate))
            raise


async def read_to_end(duplicate: Socket) -> None:
    while await duplicate._when_readable("linger", lambda sock: sock.recv(65536)):
        pass

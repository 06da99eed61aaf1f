"""`serve`: an accept loop, with a task for each connection."""

import sys
from asyncio import CancelledError
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wakeloop.core.errors import check_at_least_one
from wakeloop.net.listener import Listener
from wakeloop.net.stream import Stream
from wakeloop.net.tls import is_server_context
from wakeloop.runtime.runtime import report
from wakeloop.runtime.sleep import sleep, to_seconds
from wakeloop.sync.locks import Event
from wakeloop.system.sockets import OUT_OF_RESOURCES
from wakeloop.tasks.select import select
from wakeloop.tasks.task_group import TaskGroup

if TYPE_CHECKING:
    from ssl import SSLContext

Handler = Callable[[Any], Awaitable[object]]

SECONDS_BETWEEN_RETRIES = 0.1


async def serve(
    listener: Listener[Any],
    handler: Handler,
    *,
    tls: "SSLContext | None" = None,
    limit: int | None = None,
    grace: float | timedelta = 0,
) -> None:
    """Run `handler(stream)` in a child task for each connection, and close the stream after it.

    A handler's error is reported, and ends only its connection. At most `limit` run at once.
    Cancelled, this closes the listener, gives the handlers `grace` seconds, and then cancels them.
    """
    if not isinstance(listener, Listener):
        raise TypeError(f"serve() needs the listener that `await bind()` gives, not {listener!r}")
    if not callable(handler):
        raise TypeError(f"serve() needs an async function that takes a stream, not {handler!r}")
    if tls is not None and not is_server_context(tls, "serve()"):
        raise ValueError("serve() needs a context that was made with ssl.PROTOCOL_TLS_SERVER")
    most = sys.maxsize if limit is None else check_at_least_one(limit, "serve()'s limit")
    seconds = to_seconds(grace, "serve")
    server = Server(handler, tls)
    try:
        async with TaskGroup() as handlers:
            try:
                with listener:
                    await server.admit(listener, handlers, most)
            except (CancelledError, OSError):
                if seconds > 0 and server.streams:
                    await select(server.until_fewer_than(1, server.streams), sleep(seconds))
                raise
    except ExceptionGroup as errors:  # Only the listener's error can be in it.
        raise errors.exceptions[0] from None
    finally:
        for stream in list(server.streams):  # Their tasks were cancelled before they began.
            stream.close()


class Server:
    def __init__(self, handler: Handler, tls: "SSLContext | None") -> None:
        self.handler, self.tls = handler, tls
        self.streams: set[Stream] = set()
        self.counted: set[Stream] = set()  # Those that count towards the limit.
        self.one_has_ended = Event()

    async def admit(self, listener: Listener[Any], handlers: TaskGroup, most: int) -> None:
        has_reported = False
        while True:
            if len(self.counted) >= most:
                await self.until_fewer_than(most, self.counted)
            try:
                stream, _ = await listener.accept()
            except OSError as error:
                if error.errno not in OUT_OF_RESOURCES:
                    raise
                if not has_reported:
                    report("serve() cannot accept for now, and will keep trying", error)
                has_reported = True
                await sleep(SECONDS_BETWEEN_RETRIES)  # The listener stays readable.
            else:
                has_reported = False
                self.streams.add(stream)
                self.counted.add(stream)
                handlers.spawn(self.handle(stream))

    async def until_fewer_than(self, count: int, streams: set[Stream]) -> None:
        self.one_has_ended.clear()
        while len(streams) >= count:
            await self.one_has_ended.wait()
            self.one_has_ended.clear()

    async def handle(self, accepted: Stream) -> None:
        stream = accepted._outermost = accepted
        try:
            if self.tls is not None:
                try:
                    stream = await accepted.start_tls(self.tls)
                except OSError:  # Anyone on the network can make a handshake fail.
                    return
            with stream:
                await self.handler(stream)
                stream = accepted._outermost  # The handler may have started TLS itself.
                if stream._owes_bytes():  # This wait has no bound, so the limit must cover it.
                    await stream.flush()
                self.make_room(accepted)
                await stream.aclose()
        except Exception as error:
            if not is_peers_doing(error, stream):
                report(f"serve()'s handler {self.handler!r} failed", error)
        finally:
            del accepted._outermost
            self.streams.discard(accepted)
            self.make_room(accepted)

    def make_room(self, accepted: Stream) -> None:
        self.counted.discard(accepted)
        self.one_has_ended.set()


def is_peers_doing(error: Exception, stream: Stream) -> bool:
    """The same type of error from another connection, as to a database, must be reported."""
    if isinstance(error, ExceptionGroup):
        return all(is_peers_doing(each, stream) for each in error.exceptions)
    return stream._blames_peer(error)

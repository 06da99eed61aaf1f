"""TLS over any stream, by the `ssl` module and two buffers in memory."""

import contextlib
import copy
import errno
import os
import socket
import ssl
import threading
from asyncio import CancelledError, IncompleteReadError
from collections.abc import Awaitable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from wakeloop.combinators.select import timeout
from wakeloop.core.basics import poll_fn, ready
from wakeloop.core.coroutine import into_future
from wakeloop.core.future import Future
from wakeloop.core.poll import PENDING, Poll, Ready
from wakeloop.core.waker import Context, Waker
from wakeloop.net.linger import SECONDS_TO_LINGER, lingering
from wakeloop.net.read_checks import check_line, check_size, line_too_long
from wakeloop.sync.locks import Lock

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from wakeloop.net.stream import Stream

LARGEST_RECORD = 16384
BATCH = 16 * LARGEST_RECORD
DONE = Ready(None)
NOBODY = Context(Waker.noop())


def start_tls(
    stream: "Stream | TlsStream",
    context: ssl.SSLContext,
    server_hostname: str | None,
    handshake_timeout: float | None,
) -> "Future[TlsStream]":
    if not isinstance(context, ssl.SSLContext):
        raise TypeError(f"start_tls() needs an ssl.SSLContext, not {context!r}")
    if context.protocol not in (ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER):
        raise ValueError(
            "start_tls() cannot tell which side this is: make its context with "
            "ssl.PROTOCOL_TLS_CLIENT or ssl.PROTOCOL_TLS_SERVER"
        )
    if context.check_hostname and not server_hostname:
        raise ValueError("start_tls() needs a server_hostname, since the context checks it")

    return Handshake(stream, shake_hands(stream, context, server_hostname, handshake_timeout))


async def shake_hands(
    stream: "Stream | TlsStream",
    context: ssl.SSLContext,
    server_hostname: str | None,
    seconds: float | None,
) -> "TlsStream":
    with contextlib.ExitStack() as on_failure:
        secure = on_failure.enter_context(TlsStream(stream, context, server_hostname))
        try:
            await timeout(seconds, into_future(secure._shake_hands()))
        except TimeoutError as error:
            raise TimeoutError(f"the peer did not finish the TLS handshake: {error}") from None
        on_failure.pop_all()
    return secure


class Handshake(Future["TlsStream"]):
    """Closes the stream if it fails or is given up, even before it has begun."""

    def __init__(self, stream: "Stream | TlsStream", steps: Awaitable["TlsStream"]) -> None:
        self.stream: Stream | TlsStream | None = stream
        self.steps = into_future(steps)

    def poll(self, cx: Context) -> "Poll[TlsStream]":
        answer = self.steps.poll(cx)
        if answer is not PENDING:
            self.stream = None
        return answer

    def close(self) -> None:
        self.steps.close()
        if self.stream is not None:
            self.stream.__exit__(CancelledError, None, None)


class TlsStream:
    """An encrypted stream, with the methods of a plain one. Get one from `stream.start_tls`."""

    def __init__(
        self, stream: "Stream | TlsStream", context: ssl.SSLContext, server_hostname: str | None
    ) -> None:
        self._stream = stream
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        try:
            self.ssl_object = context.wrap_bio(
                self._incoming, self._outgoing, is_server, server_hostname
            )
        except ValueError as error:
            raise ValueError(f"cannot use server_hostname={server_hostname!r}: {error}") from error
        self._state_lock = threading.RLock()  # OpenSSL must not be entered by two workers at once.
        self._read_turn, self._write_turn = Lock(), Lock()
        self._unread = bytearray()
        self._sending: Future[None] | None = None
        self._peer_has_ended = self._has_ended = self._write_was_cut = False
        self._has_read = self._has_written = False
        self._pid = os.getpid()
        self._read_error: OSError | None = None

    def read(self, size: int) -> Awaitable[bytes]:
        """As on a plain stream. An end with no close notice is an `ssl.SSLEOFError`."""
        return self._read(check_size(size), False)

    def read_exact(self, size: int) -> Awaitable[bytes]:
        return self._read(check_size(size), True)

    def read_until(self, separator: "ReadableBuffer", limit: int = 65536) -> Awaitable[bytes]:
        return self._read_until(*check_line(separator, limit))

    def write_all(self, data: "ReadableBuffer") -> Awaitable[None]:
        """As on a plain stream. What a cancelled write has encrypted goes out with the next."""
        if type(data) is bytes and 0 < len(data) <= BATCH:
            return self._write_all([data])
        view = memoryview(data).cast("B")
        return self._write_all(view[at : at + BATCH] for at in range(0, len(view), BATCH))

    def start_tls(
        self,
        context: ssl.SSLContext,
        server_hostname: str | None = None,
        *,
        handshake_timeout: float | None = 60,
    ) -> "Future[TlsStream]":
        return start_tls(self, context, server_hostname, handshake_timeout)

    def shutdown(self) -> Future[None]:
        """Send the close notice. Reading goes on. Await it, since the socket may be full."""
        return ready(None) if self._try_to_end() else into_future(self._end())

    def close(self) -> None:
        """Send the close notice if that needs no wait, and close. See also `aclose`."""
        with self._awaiting_tickets(), contextlib.suppress(OSError, RuntimeError), self._closing():
            # Make room for the notice. Linux doubles the size that it is given.
            size = self.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
            self.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
            if not self._write_was_cut:
                self._try_to_end()
            with contextlib.closing(into_future(self._stream.read(BATCH))) as read:
                read.poll(NOBODY)  # Unread input would reset the connection.

    async def aclose(self) -> None:
        """Send the close notice, wait for the peer to end too, and close."""
        with contextlib.suppress(OSError), self._closing():
            try:
                if not self._write_was_cut:
                    await timeout(SECONDS_TO_LINGER, into_future(self._end_with_peer()))
            except CancelledError:
                self.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        # After an error there is no notice, so the peer does not take a part for the whole.
        if kind is None:
            return self.close()
        self._drop_unsent()
        return self._stream.__exit__(kind, *details)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *details: object) -> None:
        return await self.aclose() if kind is None else self.__exit__(kind, *details)

    def fileno(self) -> int:
        return self._stream.fileno()

    def setsockopt(self, level: int, option: int, value: int | bytes) -> None:
        self._stream.setsockopt(level, option, value)

    def getsockopt(self, level: int, option: int) -> int:
        return self._stream.getsockopt(level, option)

    @property
    def local_address(self) -> Any:
        return self._stream.local_address

    @property
    def peer_address(self) -> Any:
        return self._stream.peer_address

    def __repr__(self) -> str:
        return f"<TlsStream over {self._stream!r}>"

    def _awaiting_tickets(self) -> contextlib.AbstractContextManager[None]:
        """A TLS 1.3 server sends session tickets unasked, which must not meet a closed socket."""
        is_exposed = (
            self._has_written
            and not self._has_read
            and not self._write_was_cut
            and not self.ssl_object.server_side
            and self.ssl_object.version() == "TLSv1.3"
            and self._pid == os.getpid()  # In a forked child, the connection is still the parent's.
        )
        if not is_exposed:
            return contextlib.nullcontext()
        beneath = self._stream
        while isinstance(beneath, TlsStream):
            beneath = beneath._stream
        return lingering(beneath)

    @contextlib.contextmanager
    def _closing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._drop_unsent()
            self._stream.close()

    def _drop_unsent(self) -> None:
        # Whoever is writing meets the closed socket.
        if self._sending is not None and not self._write_turn.locked():
            self._sending.close()
            self._sending = None

    async def _shake_hands(self) -> None:
        while True:
            try:
                self.ssl_object.do_handshake()
                return await self._flush()
            except ssl.SSLWantReadError:
                await self._flush()
            except ssl.SSLError:
                with contextlib.suppress(OSError):
                    await self._flush()  # The alert that tells the peer why.
                raise
            self._feed(await self._stream.read(BATCH), "during the TLS handshake")

    # Reading.

    async def _read(self, size: int, exact: bool) -> bytes:
        await self._read_turn.acquire()
        try:
            while len(self._unread) < (size if exact else min(size, 1)):
                data = await self._decrypt()
                if not self._unread and (len(data) == size or (len(data) < size and not exact)):
                    return data
                if not data:
                    raise IncompleteReadError(self._take(size), size)
                self._unread += data
            return self._take(size)
        finally:
            self._read_turn.release()

    async def _read_until(self, separator: bytes, limit: int) -> bytes:
        async with self._read_turn:
            start = 0
            while (found := self._unread.find(separator, start)) < 0:
                start = max(len(self._unread) - len(separator) + 1, 0)
                if start > limit:
                    raise line_too_long(separator, limit, start)
                if not (data := await self._decrypt()):
                    raise IncompleteReadError(self._take(len(self._unread)), None)
                self._unread += data
            if found > limit:
                raise line_too_long(separator, limit, found)
            return self._take(found + len(separator))

    def _take(self, size: int) -> bytes:
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    async def _decrypt(self) -> bytes:
        """The next record, or `b""` at the peer's close notice."""
        if self._read_error is not None:
            raise copy.copy(self._read_error)
        while not self._peer_has_ended:
            if self._incoming.pending:
                try:
                    with self._state_lock:
                        data = self.ssl_object.read(LARGEST_RECORD)
                except ssl.SSLWantReadError:
                    # What the protocol answers by itself. A write that is under way sends it too.
                    if self._outgoing.pending and not self._write_turn.locked():
                        async with self._write_turn:
                            await self._flush()
                    continue
                except ssl.SSLZeroReturnError:
                    data = b""
                except ssl.SSLError as error:
                    self._read_error = copy.copy(error)  # With no traceback to hold this stream.
                    raise
                self._peer_has_ended, self._has_read = not data, True
                return data
            self._feed(await self._stream.read(BATCH), "without a TLS close notice")
        return b""

    def _feed(self, data: bytes, when: str) -> None:
        if not data:
            raise ssl.SSLEOFError(ssl.SSL_ERROR_EOF, f"the peer closed the connection {when}")
        with self._state_lock:
            self._incoming.write(data)

    # Writing.

    async def _write_all(self, batches: Iterable[bytes | memoryview]) -> None:
        await self._write_turn.acquire()
        try:
            if self._has_ended:
                code = errno.EBADF if self.fileno() < 0 else errno.EPIPE
                raise OSError(code, "this TlsStream is closed or shut down")
            if self._sending is not None:
                await self._flush()
            self._write_was_cut = self._has_written = True
            for batch in batches:
                with self._state_lock:
                    self.ssl_object.write(batch)
                if self._poll_flush(NOBODY) is PENDING:
                    await self._flush()
            self._write_was_cut = False
        finally:
            self._write_turn.release()

    def _flush(self) -> Future[None]:
        """Cancelling this does not close the write beneath, which would leave half a record."""
        return poll_fn(self._poll_flush)

    def _poll_flush(self, cx: Context) -> Poll[None]:
        while self._sending is not None or self._outgoing.pending:
            if self._sending is None:
                with self._state_lock:
                    self._sending = into_future(self._stream.write_all(self._outgoing.read()))
            sending, self._sending = self._sending, None
            try:
                if sending.poll(cx) is PENDING:
                    self._sending = sending
                    return PENDING
            except BaseException:
                sending.close()
                raise
        return DONE

    def _try_to_end(self) -> bool:
        ending = into_future(self._end())
        with contextlib.closing(ending):
            return ending.poll(NOBODY) is not PENDING

    async def _end(self) -> None:
        async with self._write_turn:
            if not self._has_ended:
                self._has_ended = True
                with self._state_lock:
                    held_back = self._incoming.read()  # `unwrap` would read it, and fail on data.
                    with contextlib.suppress(ssl.SSLWantReadError):
                        self.ssl_object.unwrap()
                    self._incoming.write(held_back)
            await self._flush()

    async def _end_with_peer(self) -> None:
        await self._end()
        has_dropped = False
        async with self._read_turn:  # Held throughout, or a reader would get every other record.
            try:
                while await self._decrypt():
                    has_dropped = True
            finally:
                if has_dropped:
                    self._read_error = OSError(errno.EBADF, "this TlsStream is closed")

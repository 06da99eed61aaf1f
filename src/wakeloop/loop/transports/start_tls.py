"""`loop.start_tls`: putting TLS between a connection and its protocol."""

import asyncio
from typing import TYPE_CHECKING, Any

from wakeloop.loop.transports.tls import TlsProtocol

if TYPE_CHECKING:
    import ssl


async def upgrade_to_tls(
    loop: asyncio.AbstractEventLoop,
    transport: Any,
    protocol: asyncio.BaseProtocol,
    sslcontext: "ssl.SSLContext",
    *,
    server_side: bool = False,
    server_hostname: str | None = None,
    ssl_handshake_timeout: float | None = None,
    ssl_shutdown_timeout: float | None = None,
) -> asyncio.Transport | None:
    """Upgrade `transport` to TLS, and return the transport that `protocol` must now use."""
    import ssl  # A Python without it can still import wakeloop.

    if not isinstance(sslcontext, ssl.SSLContext):
        raise TypeError(
            f"sslcontext is expected to be an instance of ssl.SSLContext, got {sslcontext!r}"
        )
    if not getattr(transport, "_start_tls_compatible", False):
        raise TypeError(f"transport {transport!r} is not supported by start_tls()")

    handshake = loop.create_future()
    tls = TlsProtocol(
        loop,
        protocol,
        sslcontext,
        handshake,
        server_side,
        server_hostname,
        call_connection_made=False,
        ssl_handshake_timeout=ssl_handshake_timeout,
        ssl_shutdown_timeout=ssl_shutdown_timeout,
    )
    transport.pause_reading()  # Until TLS has its connection.
    if server_side:
        tls._incoming.write(take_unread(protocol))
    # The transport will now send its `resume_writing` to TLS, which must expect it.
    was_paused = tls._ssl_writing_paused = transport._protocol_paused
    transport.set_protocol(tls)
    steps = loop.call_soon(tls.connection_made, transport), loop.call_soon(transport.resume_reading)
    try:
        await handshake
    except BaseException:
        transport.close()
        for step in steps:
            step.cancel()
        raise
    if was_paused:
        tls._owe_resume_writing()
    return tls._app_transport


def take_unread(protocol: asyncio.BaseProtocol) -> bytes:
    """A client's hello may have reached a stream's buffer along with its request to upgrade."""
    if not isinstance(protocol, asyncio.StreamReaderProtocol):
        return b""
    unread = getattr(getattr(protocol, "_stream_reader", None), "_buffer", bytearray())
    hello = bytes(unread)
    unread.clear()
    return hello

"""A loop's stream transports, and the bytes that each has yet to send. From any thread."""

import heapq
from asyncio.sslproto import SSLProtocol
from collections.abc import Iterator
from typing import Any

from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.words import count, printable, size

PEERS_SHOWN = 5


def connections_of(loop: EventLoop) -> Iterator[tuple[int, Any]]:
    """The unsent bytes and the transport of each. One that is closing counts until it has sent."""
    references: list[Any] = [*loop._streams.copy().values(), *loop._transports.valuerefs()]
    for reference in references:
        transport = reference()
        if not hasattr(transport, "write_eof") or hasattr(transport, "sendto"):
            continue
        try:
            if unsent := transport.get_write_buffer_size():
                unsent += held_by_tls(transport.get_protocol())
        except (AttributeError, RuntimeError):  # The loop's thread is changing the transport.
            unsent = 0
        if unsent or not transport.is_closing():
            yield unsent, transport


def held_by_tls(protocol: Any) -> int:
    """TLS keeps what is written while the transport beneath it is full."""
    return int(protocol._get_write_buffer_size()) if issubclass(type(protocol), SSLProtocol) else 0


def describe_connections(loop: EventLoop) -> list[str]:
    """The fullest, by their peers. Nothing if every byte has been sent."""
    behind = [connection for connection in connections_of(loop) if connection[0]]
    if not behind:
        return []
    total = sum(unsent for unsent, _ in behind)
    lines = ["", f"{size(total)} unsent on {count(len(behind), 'connection')}:"]
    for unsent, transport in heapq.nlargest(PEERS_SHOWN, behind, key=lambda each: each[0]):
        lines.append(printable(f"  {size(unsent)} to {peer_of(transport)}"))
    return lines


def peer_of(transport: Any) -> str:
    match transport.get_extra_info("peername"):
        case (host, port, *_):
            return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
        case path if path:
            return str(path)
    return f"a client of {transport.get_extra_info('sockname') or 'an unnamed socket'}"

"""A loop's connections: stream transports, and the streams of `wakeloop.net`. From any thread."""

import heapq
from asyncio.sslproto import SSLProtocol
from collections import Counter
from collections.abc import Iterator
from typing import Any

from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.words import count, printable, size

PEERS_SHOWN = 5


def connections_of(loop: EventLoop) -> Iterator[tuple[int, Any]]:
    """Each with its unsent bytes. A transport that is closing counts until it has sent."""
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
    references = list(loop._net_streams.copy().values())
    for reference in references:
        if (stream := reference()) is not None and (unsent := stream._unsent) is not None:
            yield unsent, stream


def held_by_tls(protocol: Any) -> int:
    """TLS keeps what is written while the transport beneath it is full."""
    return int(protocol._get_write_buffer_size()) if issubclass(type(protocol), SSLProtocol) else 0


def describe_connections(loop: EventLoop) -> list[str]:
    """The peers with the most connections, and then the connections with the most to send."""
    connections = [(unsent, *peer_of(each)) for unsent, each in connections_of(loop)]
    if not connections:
        return []
    # Each of a client's connections has a port of its own, so those are counted by their host.
    uses = Counter(address for _, _, address in connections)
    peers = Counter(address if uses[address] > 1 else host for _, host, address in connections)
    lines = ["", f"{count(len(connections), 'connection')}:"]
    lines += [f"  {number:,} with {peer}" for peer, number in peers.most_common(PEERS_SHOWN)]
    if behind := [(unsent, address) for unsent, _, address in connections if unsent]:
        total = sum(unsent for unsent, _ in behind)
        lines += ["", f"{size(total)} unsent on {count(len(behind), 'connection')}:"]
        fullest = heapq.nlargest(PEERS_SHOWN, behind)
        lines += [f"  {size(unsent)} to {address}" for unsent, address in fullest]
    return list(map(printable, lines))


def peer_of(connection: Any) -> tuple[str, str]:
    """Its host, and its whole address."""
    is_transport = hasattr(type(connection), "get_extra_info")
    match connection.get_extra_info("peername") if is_transport else connection._peer:
        case (host, port, *_):
            return str(host), f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"
        case path if path:
            return str(path), str(path)
    own_path = connection.get_extra_info("sockname") if is_transport else None
    name = f"a client of {own_path}" if own_path else "an unnamed peer"
    return name, name

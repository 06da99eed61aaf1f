"""Connected pairs of wakeloop's own streams."""

import contextlib
import socket

from certificates import CLIENT, SERVER

import wakeloop as wl

LARGE = bytes(range(256)) * 12_000


@contextlib.asynccontextmanager
async def connected(layers=1, client_tls=CLIENT, server_tls=SERVER):
    """A client's stream and a server's, each with this many layers of TLS."""
    client, server = wl.net.UnixStream.pair()
    for end in client, server:  # Where the pair is TCP, its buffers would grow to hold LARGE.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    for _ in range(layers):
        client, server = await wl.join(
            client.start_tls(client_tls, "localhost"), server.start_tls(server_tls)
        )
    with client, server:
        yield client, server


async def read_to_end(stream):
    """What came, and whether the end was a clean one."""
    received = bytearray()
    try:
        while data := await stream.read(1 << 20):
            received += data
    except OSError:
        return received, False
    return received, True

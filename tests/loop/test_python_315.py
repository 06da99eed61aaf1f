"""What is new in Python 3.15's asyncio: a context goes from a server to its transports."""

import asyncio
import contextvars
import socket
import sys

import pytest
from support import run_script

place = contextvars.ContextVar("place")


class Subclass(socket.socket):
    """wakeloop leaves such a socket to asyncio's own transport."""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="a server keeps its context from 3.15")
@pytest.mark.parametrize("way", ["plain", "tls", "subclass"])
async def test_a_handler_runs_in_the_context_that_its_server_was_made_in(loop, contexts, way):
    async def greet(reader, writer):
        writer.write(place.get().encode())
        writer.close()
        await writer.wait_closed()

    client_tls, server_tls = contexts if way == "tls" else (None, None)
    place.set("made")
    server = await asyncio.start_server(greet, "127.0.0.1", 0, ssl=server_tls, start_serving=False)
    place.set("started")
    async with server:
        await server.start_serving()
        sock = Subclass() if way == "subclass" else socket.socket()
        sock.connect(server.sockets[0].getsockname())
        reader, writer = await asyncio.open_connection(
            sock=sock, ssl=client_tls, server_hostname=client_tls and "localhost"
        )
        assert await reader.read() == b"made"
        writer.close()
        await writer.wait_closed()


def test_a_parameter_that_we_do_not_know_is_refused_at_import():
    output = run_script("""
        import asyncio
        asyncio.SelectorEventLoop._add_reader = lambda self, fd, callback, *, priority: None
        try:
            import wakeloop
        except ImportError as error:
            print(error)
    """)
    assert "priority" in output

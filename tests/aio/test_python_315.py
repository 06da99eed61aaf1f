"""The loop on a stand-in for Python 3.15's asyncio."""

import pytest
from support import ROOT, run_script

PROGRAM = """
    import sys
    sys.path.append({tests!r})
    import asyncio, asyncio_315, contextvars, socket, ssl, trustme, wakeloop

    place = contextvars.ContextVar("place")
    client_tls = server_tls = None
    if {way!r} == "tls":
        authority = trustme.CA()
        client_tls = ssl.create_default_context()
        server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.configure_trust(client_tls)
        authority.issue_cert("localhost").configure_cert(server_tls)

    class Subclass(socket.socket):
        pass

    async def greet(reader, writer):
        writer.write(place.get().encode())
        writer.close()

    async def main():
        place.set("made")
        options = dict(ssl=server_tls, start_serving=False)
        server = await asyncio.start_server(greet, "127.0.0.1", 0, **options)
        place.set("started")
        await server.start_serving()
        sock = (Subclass if {way!r} == "subclass" else socket.socket)()
        sock.connect(server.sockets[0].getsockname())
        options = dict(ssl=client_tls, server_hostname=client_tls and "localhost")
        reader, writer = await asyncio.open_connection(sock=sock, **options)
        print(await reader.read(), sorted(asyncio_315.calls))
        writer.close()
        server.close()

    wakeloop.run(main())
"""


@pytest.mark.parametrize("way", ["plain", "tls", "subclass"])
def test_a_server_and_its_client_work_and_keep_the_servers_context(way):
    pytest.importorskip("trustme")
    calls = ["_add_reader"] * (way == "subclass") + ["_start_serving", "transport makers"]
    assert run_script(PROGRAM.format(tests=str(ROOT / "tests"), way=way)) == f"b'made' {calls}\n"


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

"""Real servers, unchanged, under a client in another process.

The client never stops, and the server counts what it answers. So no figure holds the client's
start or its handshakes.
"""

import asyncio
import contextlib
import os
import runpy
import signal
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from apis import AsyncFunction
from runtimes import HOST, NATIVE
from socket_jobs import listen, tls_contexts
from trial import Figures, Trial

BODY = bytes(1024)
KEY_VALUE_EXAMPLE = Path(__file__).parent.parent / "examples/key_value.py"
COUNTER_KEY = b"counter:__rand_int__"  # What redis-benchmark increments.

requests = 0


def on_the_last_core(*command: str) -> list[str]:
    """Left alone, the kernel sometimes runs a client on the server's core, at half the speed."""
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]


async def time_answers(trial: Trial, answered: Callable[[], int]) -> Figures:
    async def batch() -> int:
        before = answered()
        while answered() == before:
            await asyncio.sleep(0.02)
        return answered() - before

    while answered() < 200:  # By then the clients have connected.
        await batch()
    return await trial.time(batch)


async def under_wrk(trial: Trial, port: int, clients: int, scheme: str = "http") -> Figures:
    url = f"{scheme}://{HOST}:{port}/"
    command = on_the_last_core("wrk", "--threads=1", f"-c{clients}", "--duration=1m", url)
    wrk = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    figures = await time_answers(trial, lambda: requests)
    wrk.send_signal(signal.SIGINT)
    report, _ = wrk.communicate()
    assert "requests in" in report and "Non-2xx" not in report and "errors" not in report, report
    return figures


def plain_app() -> AsyncFunction:
    async def app(scope: dict[str, Any], receive: AsyncFunction, send: AsyncFunction) -> None:
        global requests
        requests += 1
        headers = [(b"content-length", b"%d" % len(BODY))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": BODY})

    return app


def fastapi_app() -> AsyncFunction:
    import fastapi

    app = fastapi.FastAPI()

    @app.get("/")
    async def search(page: int = 1) -> dict[str, int]:
        global requests
        requests += 1
        return {"page": page, "found": 0}

    return app


async def uvicorn_server(
    trial: Trial,
    clients: int = 50,
    make_app: Callable[[], AsyncFunction] = plain_app,
    scheme: str = "http",
) -> Figures:
    import uvicorn

    config = uvicorn.Config(make_app(), http="httptools", ws="none", lifespan="off", log_level=50)
    config.load()
    config.ssl = tls_contexts()[0] if scheme == "https" else None
    listener, (_, port) = listen()
    _serving = asyncio.create_task(uvicorn.Server(config).serve([listener]))
    return await under_wrk(trial, port, clients, scheme)


async def start_aiohttp(listener: socket.socket, tls: Any = None) -> None:
    from aiohttp import web

    async def respond(request: web.Request) -> web.Response:
        global requests
        requests += 1
        return web.Response(body=BODY)

    app = web.Application()
    app.router.add_get("/", respond)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener, ssl_context=tls).start()


async def aiohttp_server(trial: Trial) -> Figures:
    listener, (_, port) = listen()
    await start_aiohttp(listener)
    return await under_wrk(trial, port, 50)


async def protocol_server(trial: Trial) -> Figures:
    """It parses nothing, as in the usual echo benchmarks."""
    response = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY)

    class Responder(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:
            self.transport = transport

        def data_received(self, data: bytes) -> None:
            global requests
            requests += 1
            self.transport.write(response)

    listener, (_, port) = listen()
    _server = await asyncio.get_running_loop().create_server(Responder, sock=listener)
    return await under_wrk(trial, port, 50)


def redis_benchmark(depth: int) -> list[str]:
    """The command, up to the number of the port. It exits if a reply is an error."""
    options = ["-t", "incr", "-c", "50", "-P", str(depth), "-n", str(10**9), "-q"]
    return on_the_last_core("redis-benchmark", *options, "-h", HOST, "-p")


async def key_value_server(trial: Trial, depth: int) -> Figures:
    """The example as it is, or its parser and store on asyncio's streams."""
    example = runpy.run_path(str(KEY_VALUE_EXAMPLE))
    server, (listener, (_, port)) = example["Server"](), listen()
    command = [*redis_benchmark(depth), str(port)]

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write(data: bytes) -> Any:
            writer.write(data)
            return writer.drain()

        stream = SimpleNamespace(
            read_until=reader.readuntil, read_exact=reader.readexactly, write_buffered=write
        )
        with contextlib.suppress(OSError), contextlib.closing(writer):
            await server.converse(stream)

    if trial.runtime == NATIVE:
        net = example["wl"].net
        _serving = asyncio.create_task(net.serve(net.TcpListener(listener), server.converse))
    else:
        _serving = await asyncio.start_server(serve, sock=listener)
    server.answer(b"SET", COUNTER_KEY, b"0")
    client = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    figures = await time_answers(trial, lambda: int(server.answer(b"GET", COUNTER_KEY).split()[1]))
    assert client.poll() is None, "redis-benchmark gave up"
    client.kill()
    client.wait()
    return figures

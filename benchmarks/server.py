"""A web server for test_servers.py. It prints its port, and ends when its input is closed.

Usage: python server.py {uvicorn,aiohttp} LOOP [PEM_FILE]
"""

import asyncio
import socket
import ssl
import sys

from runtimes import loop_factory

BODY = bytes(1024)


async def serve_uvicorn(listener, pem):
    import uvicorn

    async def app(scope, receive, send):
        headers = [(b"content-length", b"%d" % len(BODY))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": BODY})

    options = {"http": "httptools", "ws": "none", "lifespan": "off", "log_level": "critical"}
    await uvicorn.Server(uvicorn.Config(app, ssl_certfile=pem, **options)).serve([listener])


async def serve_aiohttp(listener, pem):
    from aiohttp import web

    async def hello(request):
        return web.Response(body=BODY)

    app, tls = web.Application(), None
    app.router.add_get("/", hello)
    if pem:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(pem)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener, ssl_context=tls).start()
    await asyncio.Event().wait()


async def main(kind, pem):
    # With the protocol named, as getaddrinfo names it: asyncio sets TCP_NODELAY only then.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    serve = {"uvicorn": serve_uvicorn, "aiohttp": serve_aiohttp}[kind]
    serving = asyncio.create_task(serve(listener, pem))
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    serving.cancel()


if __name__ == "__main__":
    kind, loop, *pem = sys.argv[1:]
    with asyncio.Runner(loop_factory=loop_factory(loop)) as runner:
        runner.run(main(kind, pem[0] if pem else None))

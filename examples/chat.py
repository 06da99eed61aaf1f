"""A chat server: each line from one client goes to all of them. Try it with `nc localhost 7000`.

A client that does not keep up is dropped, and SIGTERM or Ctrl-C ends it cleanly.
"""

import argparse
import asyncio
import contextlib
import signal
import ssl

import wakeloop as wl
from wakeloop.net import Stream, TcpListener

LONGEST_LINE = 4096
BACKLOG = 1024  # How many lines a client may fall behind.


class Room:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.lines = wl.broadcast[bytes](BACKLOG)

    async def admit(self, client: Stream) -> None:
        name, inbox = client.peer_address[1], self.lines.subscribe()
        await client.write_all(b"welcome\n")
        try:
            await wl.select(self.listen(client, name), self.speak(client, inbox))
        except (TimeoutError, asyncio.LimitOverrunError, wl.Lagged) as error:
            print(f"dropped {name}: {type(error).__name__}", flush=True)
            client.close()  # With no wait for a client that is not reading.

    async def close_at(self, stop: wl.Receiver[signal.Signals]) -> None:
        await stop.recv()
        self.lines.send(b"goodbye\n")
        self.lines.close()

    async def listen(self, client: Stream, name: int) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError, wl.ChannelClosed):
            while True:
                line = await client.read_until(b"\n", LONGEST_LINE)
                self.lines.send(b"%d: %s" % (name, line))
        if self.lines.closed:
            await wl.pending()  # Let `speak` deliver what is left.

    async def speak(self, client: Stream, inbox: wl.BroadcastReceiver[bytes]) -> None:
        async for line in inbox:
            await wl.timeout(self.patience, client.write_all(line))


async def main(options: argparse.Namespace) -> None:
    tls = None
    if options.certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(options.certificate)
    room = Room(options.patience)
    async with wl.signals(signal.SIGTERM, signal.SIGINT) as stop:
        with await TcpListener.bind(options.host, options.port) as listener:
            print("listening on", listener.local_address[1], flush=True)
            server = wl.net.serve(listener, room.admit, tls=tls, grace=options.patience)
            await wl.select(room.close_at(stop), server)
    print("stopped")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=7000)
    parser.add_argument("--certificate", help="a PEM file with a key and its certificate, for TLS")
    parser.add_argument("--patience", type=float, default=10, help="seconds that a write may wait")
    parser.add_argument("--workers", type=int, default=0)
    arguments = parser.parse_args()
    wl.run(main(arguments), workers=arguments.workers)

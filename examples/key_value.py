"""A key-value server that speaks Redis's protocol. Try it with `redis-cli -p 6380`.

Replies go through `write_buffered`, so those to a batch of commands leave in one system call.
"""

import argparse
import asyncio
import signal
from collections.abc import Callable

import wakeloop as wl
from wakeloop.net import Stream, TcpListener

MOST_WORDS = 1024
LARGEST_COMMAND = 64 << 20


class Store:
    """Each public method is a command, and returns its reply."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def ping(self) -> bytes:
        return b"+PONG\r\n"

    def echo(self, text: bytes) -> bytes:
        return string(text)

    def get(self, key: bytes) -> bytes:
        return string(self._values.get(key))

    def set(self, key: bytes, value: bytes) -> bytes:
        self._values[key] = value
        return b"+OK\r\n"

    def incr(self, key: bytes) -> bytes:
        try:
            self._values[key] = number = b"%d" % (int(self._values.get(key, 0)) + 1)
        except ValueError:
            return error(f"the value of {key!r} is not a whole number")
        return b":%s\r\n" % number

    def delete(self, key: bytes, *keys: bytes) -> bytes:
        return b":%d\r\n" % sum(self._values.pop(each, None) is not None for each in (key, *keys))


def string(value: bytes | None) -> bytes:
    return b"$-1\r\n" if value is None else b"$%d\r\n%s\r\n" % (len(value), value)


def error(text: str) -> bytes:
    """`text` must be one line, so give it a client's words only by their repr."""
    return f"-ERR {text}\r\n".encode()


async def read_command(stream: Stream) -> list[bytes]:
    line = await stream.read_until(b"\n")
    if not line.startswith(b"*"):  # As typed into `nc`.
        return line.split()
    count, words, room = int(line[1:]), [], LARGEST_COMMAND
    if count > MOST_WORDS:
        raise ValueError("too many words")
    for _ in range(count):
        size = int((await stream.read_until(b"\n"))[1:])
        if not 0 <= size <= room:
            raise ValueError("a word's size is out of range")
        room -= size
        words.append((await stream.read_exact(size + 2))[:-2])
    return words


class Server:
    def __init__(self) -> None:
        store = Store()
        self.commands: dict[bytes, Callable[..., bytes]] = {
            b"PING": store.ping,
            b"ECHO": store.echo,
            b"GET": store.get,
            b"SET": store.set,
            b"INCR": store.incr,
            b"DEL": store.delete,
        }

    def answer(self, name: bytes, *arguments: bytes) -> bytes:
        if (command := self.commands.get(name.upper())) is None:
            return error(f"unknown command {name[:40]!r}")
        try:
            return command(*arguments)
        except TypeError:
            return error(f"wrong number of arguments for {name!r}")

    async def converse(self, stream: Stream) -> None:
        try:
            while True:
                if words := await read_command(stream):
                    await stream.write_buffered(self.answer(*words))
        except asyncio.IncompleteReadError:
            pass  # The client has no more to say.
        except (ValueError, asyncio.LimitOverrunError) as fault:
            await stream.write_buffered(error(f"protocol error: {fault}"))


async def main(host: str, port: int) -> None:
    async with wl.signals(signal.SIGTERM, signal.SIGINT) as stop:
        with await TcpListener.bind(host, port) as listener:
            print("listening on", listener.local_address[1], flush=True)
            await wl.select(stop.recv(), wl.net.serve(listener, Server().converse))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=6380)
    wl.run(main(**vars(parser.parse_args())))

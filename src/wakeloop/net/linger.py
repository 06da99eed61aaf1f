"""Keeping a connection open for a while after its stream has closed.

Input that reaches a closed socket resets the connection, and the reset drops what was written and
has not been delivered.
"""

import contextlib
import socket
import time
import weakref
from asyncio import AbstractEventLoop, TimerHandle

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.basics import poll_fn
from wakeloop.net.async_fd import AsyncFd
from wakeloop.runtime.runtime import executor_is_running
from wakeloop.runtime.sleep import sleep
from wakeloop.system.sockets import is_delivering
from wakeloop.tasks.select import select
from wakeloop.tasks.spawn import spawn

SECONDS_TO_LINGER = 30
SECONDS_AFTER_A_TICKET = 1  # A server sends its tickets together.
SECONDS_TO_DELIVER = 5  # From the close, so that the waits of many connections do not add up.
SECONDS_BETWEEN_LOOKS = 0.01  # No event says that the peer has everything.


def linger(closing: socket.socket, seconds_to_block: float) -> None:
    """Close `closing`. Its connection is then read until the peer ends it."""
    with closing, contextlib.suppress(OSError):  # The connection is over already.
        # A program that has set SO_LINGER has chosen what a close does.
        if not closing.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER):
            closing.shutdown(socket.SHUT_WR)
            Linger(HalfClosed(socket.socket(fileno=closing.detach()), seconds_to_block)).start()


class HalfClosed:
    """A socket whose input goes to nobody. A TLS client's may yet get session tickets."""

    def __init__(self, sock: socket.socket, seconds_to_block: float) -> None:
        self.sock, self.deadline = sock, time.monotonic() + seconds_to_block
        self.delivery_deadline = time.monotonic() + SECONDS_TO_DELIVER
        sock.setblocking(False)

    def has_ended(self) -> bool:
        """Drop some input, and say whether the connection is over."""
        try:
            data = self.sock.recv(65536)
        except OSError as error:  # The socket's own timeout has no errno.
            return error.errno is not None and not isinstance(error, BlockingIOError)
        self.deadline = min(self.deadline, time.monotonic() + SECONDS_AFTER_A_TICKET)
        return not data

    def close(self) -> None:
        """First block until the peer has ended, or has all our bytes and has sent its tickets."""
        with self.sock:
            self.sock.settimeout(SECONDS_BETWEEN_LOOKS)
            while time.monotonic() < self.delivery_deadline and is_delivering(self.sock):
                if self.has_ended():
                    return
            while (seconds := self.deadline - time.monotonic()) > 0:
                self.sock.settimeout(seconds)
                if self.has_ended():
                    break


class Linger:
    """Only the executor that reads it holds it, and dropping it closes the socket.

    A program's last write is often followed by its executor's end, so dropping it early may wait.
    """

    def __init__(self, connection: HalfClosed) -> None:
        self.sock, self.has_ended = connection.sock, connection.has_ended
        weakref.finalize(self, connection.close)

    def start(self) -> None:
        if (loop := running_loop()) is not None:
            self.read_on_loop(loop)
        elif executor_is_running():
            spawn(self.read_on_worker(), "linger")

    def read_on_loop(self, loop: AbstractEventLoop) -> None:
        """With no task, since one that starts as the loop ends would be destroyed while pending."""
        timer = loop.call_later(SECONDS_TO_LINGER, loop.remove_reader, self.sock)
        loop.add_reader(self.sock, self.on_readable, loop, timer)

    def on_readable(self, loop: AbstractEventLoop, timer: TimerHandle) -> None:
        if self.has_ended():
            timer.cancel()
            loop.remove_reader(self.sock)

    async def read_on_worker(self) -> None:
        await select(self.read_to_end(), sleep(SECONDS_TO_LINGER))

    async def read_to_end(self) -> None:
        with AsyncFd(self.sock) as watched:
            while not self.has_ended():
                await poll_fn(watched.poll_readable)

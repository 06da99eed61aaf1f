"""`broadcast`: each message goes to every subscriber, and the sender never waits."""

import threading
from typing import Generic, Self, TypeVar

from wakeloop.core.basics import ready
from wakeloop.core.coroutine import into_future
from wakeloop.core.errors import check_at_least_one
from wakeloop.sync.channel import ChannelClosed, ChannelEmpty
from wakeloop.sync.locks import Event
from wakeloop.sync.parking import park_until_ready, require_plain_thread

T = TypeVar("T")


class Lagged(Exception):
    """A subscriber fell behind by `missed` messages. It goes on from the oldest that is kept."""

    def __init__(self, missed: int) -> None:
        super().__init__(missed)
        self.missed = missed

    def __str__(self) -> str:
        return f"this subscriber fell behind, and missed {self.missed} of the messages"


class Log(Generic[T]):
    """What the sender and the subscribers share."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.lock = threading.RLock()
        self.messages: dict[int, T] = {}  # The newest `capacity`, by their numbers.
        self.sent = 0
        self.closed = False
        self.changed: Event | None = None  # Made by the first to wait for the next message.


class broadcast(Generic[T]):
    """A channel to all who subscribe. It keeps the newest `capacity` messages for the slow ones.

    Any thread may send. Dropping it closes it.
    """

    def __init__(self, capacity: int) -> None:
        self._log: Log[T] = Log(check_at_least_one(capacity, "a broadcast's capacity"))

    def subscribe(self) -> "BroadcastReceiver[T]":
        """A receiver of what is sent from now on."""
        return BroadcastReceiver(self._log)

    def send(self, message: T, /) -> None:
        log = self._log
        with log.lock:
            if log.closed:
                raise ChannelClosed("the message was not sent: the broadcast is closed")
            log.messages[log.sent] = message
            _freed_after_the_lock = log.messages.pop(log.sent - log.capacity, None)
            log.sent += 1
            changed, log.changed = log.changed, None
        if changed is not None:
            changed.set()

    def close(self) -> None:
        """Each subscriber gets what is left for it, and then `ChannelClosed`."""
        with self._log.lock:
            self._log.closed, changed = True, self._log.changed
        if changed is not None:
            changed.set()

    @property
    def closed(self) -> bool:
        return self._log.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_log"):
            self.close()


class BroadcastReceiver(Generic[T]):
    """One subscriber's place among the messages. `async for` reads until the end."""

    def __init__(self, log: Log[T]) -> None:
        self._log, self._next = log, log.sent

    async def recv(self) -> T:
        """The next message, or `Lagged`. If it is cancelled, the message stays."""
        log = self._log
        await ready(None)  # Spend some budget, so that a long backlog starves no other task.
        while True:
            with log.lock:
                if self._next < log.sent or log.closed:
                    return self._take()
                changed = log.changed = log.changed or Event()
            await changed.wait()

    def try_recv(self) -> T:
        """The next message, or `ChannelEmpty` if there is none now."""
        with self._log.lock:
            return self._take()

    def recv_blocking(self) -> T:
        """The next message, for a plain thread, which sleeps until there is one."""
        require_plain_thread("recv")
        return park_until_ready(into_future(self.recv()))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.recv()
        except ChannelClosed:
            raise StopAsyncIteration from None

    def _take(self) -> T:
        log, number = self._log, self._next
        if number == log.sent:
            if log.closed:
                raise ChannelClosed("there are no more messages: the sender is closed or gone")
            raise ChannelEmpty("there is no new message: to wait for one, await recv()")
        if number < log.sent - log.capacity:
            self._next = log.sent - log.capacity
            raise Lagged(self._next - number)
        self._next += 1
        return log.messages[number]

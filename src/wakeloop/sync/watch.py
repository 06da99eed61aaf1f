"""`watch`: a value that changes, of which subscribers want only the newest."""

import contextlib
import threading
from typing import Generic, Self, TypeVar

from wakeloop.sync.broadcast import BroadcastReceiver, Lagged, broadcast

T = TypeVar("T")


class watch(Generic[T]):
    """Holds `value`. Any thread may set it. Dropping it closes it."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._changes: broadcast[T] = broadcast(1)
        self._lock = threading.RLock()

    @property
    def value(self) -> T:
        return self._value

    def set(self, value: T, /) -> None:
        """Replace the value, and tell the subscribers even if it is equal."""
        with self._lock:
            if not self._changes.closed:
                self._value = value
            self._changes.send(value)

    def subscribe(self) -> "WatchReceiver[T]":
        """A receiver, for which the present value counts as seen."""
        return WatchReceiver(self._changes.subscribe())

    def close(self) -> None:
        """Each subscriber gets a value that it has not seen, if any, and then `ChannelClosed`."""
        with self._lock:
            self._changes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class WatchReceiver(Generic[T]):
    def __init__(self, changes: BroadcastReceiver[T]) -> None:
        self._changes = changes

    async def changed(self) -> T:
        """The newest value that this receiver has not seen. Cancelling it leaves that unseen."""
        while True:
            with contextlib.suppress(Lagged):
                return await self._changes.recv()

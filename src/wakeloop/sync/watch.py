"""`watch`: a value that changes, of which subscribers want only the newest."""

from typing import Generic, Self, TypeVar

from wakeloop.sync.broadcast import WatchReceiver, broadcast

T = TypeVar("T")


class watch(Generic[T]):
    """Holds `value`. Any thread may set it. Dropping it closes it."""

    def __init__(self, value: T) -> None:
        self._changes: broadcast[T] = broadcast(1)  # The value is its one message.
        self._changes.send(value)

    @property
    def value(self) -> T:
        return self._changes._newest

    def set(self, value: T, /) -> None:
        """Replace the value, and tell the subscribers even if it is equal."""
        self._changes.send(value)

    def subscribe(self) -> WatchReceiver[T]:
        """A receiver, for which the present value counts as seen."""
        return WatchReceiver(self._changes.subscribe())

    def close(self) -> None:
        """Each subscriber gets a value that it has not seen, if any, and then `ChannelClosed`."""
        self._changes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

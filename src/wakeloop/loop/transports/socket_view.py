"""What a stream transport gives for `get_extra_info("socket")`."""

import weakref
from typing import Any

from wakeloop.loop.private import TransportSocket


class SocketView(TransportSocket):  # type: ignore[misc]
    """asyncio's wrapper, which also keeps the flusher out of the program's way."""

    __slots__ = ("_transport",)
    _transport: weakref.ref[Any]

    def _uncork(self, *, for_good: bool) -> None:
        if transport := self._transport():
            transport._uncork(for_good)

    def setsockopt(self, *args: Any) -> None:
        self._uncork(for_good=False)
        super().setsockopt(*args)

    # With a descriptor of its own, the program can use the socket without our knowing.

    def fileno(self) -> Any:
        self._uncork(for_good=True)
        return super().fileno()

    def dup(self) -> Any:
        self._uncork(for_good=True)
        return super().dup()

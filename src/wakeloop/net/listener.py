"""What TCP and Unix listeners share."""

import contextlib
import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from wakeloop.core.future import Future
from wakeloop.net.socket import Socket

S = TypeVar("S")


class Listener(Socket, Generic[S]):
    _stream_type: Callable[[socket.socket], S]

    def accept(self) -> Future[tuple[S, Any]]:
        """A future for the next connection and its peer's address. Cancelling it loses none.

        If the process is out of descriptors it raises OSError, and the connection stays queued.
        """
        return self._when_readable("accept", self._accept)

    def _accept(self, listener: socket.socket) -> tuple[S, Any]:
        while True:
            with contextlib.suppress(ConnectionAbortedError):  # The client gave up in the queue.
                sock, address = listener.accept()
                return self._stream_type(sock), address

"""What TCP and Unix listeners share."""

import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from wakeloop.core.future import Future
from wakeloop.net.socket import Socket
from wakeloop.system.sockets import concerns_one_connection

S = TypeVar("S")


class Listener(Socket, Generic[S]):
    _stream_type: Callable[[socket.socket, Any], S]

    def accept(self) -> Future[tuple[S, Any]]:
        """A future for the next connection and its peer's address. Cancelling it loses none.

        If the process is out of descriptors it raises OSError. Only macOS then drops the client.
        """
        return self._when_readable("accept", self._accept)

    def close(self) -> None:
        """Close the socket, and the connections that nobody has been given."""
        super().close()
        while self._returned:
            self._returned.pop()[0].close()

    def _accept(self, listener: socket.socket) -> tuple[S, Any]:
        while True:
            try:
                sock, address = listener.accept()
            except OSError as error:
                if not concerns_one_connection(error, listener):
                    raise
            else:
                return self._stream_type(sock, address), address

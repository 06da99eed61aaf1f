import asyncio
import socket
from contextvars import Context
from typing import Any, final

# It is not a subclass at run time, but passes for one in isinstance().
@final
class StreamTransport(asyncio.Transport):
    max_size: int
    @property
    def _sock(self) -> socket.socket: ...
    @property
    def _uses_descriptor(self) -> bool: ...
    def _start(
        self, runtime: object, protocol: asyncio.BaseProtocol, server: asyncio.Server | None
    ) -> None: ...
    def _discard(self) -> None: ...
    def _lend(self, drained: asyncio.Future[None]) -> None: ...
    def _take_back(self) -> None: ...

def open_transport(
    runtime: object,
    sock: socket.socket,
    protocol: asyncio.BaseProtocol,
    waiter: asyncio.Future[None] | None,
    peer: Any,
    server: asyncio.Server | None,
    context: Context | None,
) -> StreamTransport: ...
def accept_transport(listener: socket.socket, kind: tuple[int, ...]) -> StreamTransport | None: ...

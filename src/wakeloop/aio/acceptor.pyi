import asyncio
import socket
from collections.abc import Callable
from typing import Self, final

from wakeloop.aio.stream_transport import StreamTransport
from wakeloop.core.loop import LoopCore

@final
class Acceptor:
    def __new__(
        cls,
        loop: LoopCore,
        listener: socket.socket,
        factory: Callable[[], asyncio.BaseProtocol],
        server: asyncio.Server | None,
        backlog: int,
        fallback: Callable[[], None],
    ) -> Self: ...
    def accept(self) -> None: ...
    def connect(self, transport: StreamTransport) -> None: ...

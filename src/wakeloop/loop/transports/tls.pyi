import asyncio
import threading
from typing import Any

from typing_extensions import disjoint_base

class ReceiveBuffer(threading.local):
    view: memoryview

@disjoint_base
class TlsFastPath:
    _incoming: Any
    _ssl_writing_paused: bool
    def connection_made(self, transport: asyncio.BaseTransport) -> None: ...
    def eof_received(self) -> bool | None: ...
    def _owe_resume_writing(self) -> None: ...
    def get_buffer(self, size_hint: int, /) -> memoryview: ...
    def buffer_updated(self, count: int, /) -> None: ...

class SSLTransport(asyncio.Transport): ...

class TlsProtocol(TlsFastPath, asyncio.BufferedProtocol):
    _app_transport: asyncio.Transport
    def __init__(self, *args: Any, **options: Any) -> None: ...

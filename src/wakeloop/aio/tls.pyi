import asyncio
from typing import Any

class TlsProtocol(asyncio.BufferedProtocol):
    _app_transport: asyncio.Transport
    def __init__(self, *args: Any, **options: Any) -> None: ...

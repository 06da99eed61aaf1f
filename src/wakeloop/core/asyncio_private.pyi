import asyncio
from typing import Any

StockLoop: Any
StockTlsProtocol: Any

def find(name: str) -> Any: ...
def running_loop() -> asyncio.AbstractEventLoop | None: ...

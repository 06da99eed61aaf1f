import asyncio
from typing import Any

def cancel_all(tasks: list[asyncio.Task[Any]]) -> None: ...

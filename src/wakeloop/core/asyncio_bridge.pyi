from asyncio import AbstractEventLoop
from asyncio import iscoroutine as iscoroutine
from asyncio import isfuture as isfuture

__all__ = ["iscoroutine", "isfuture", "running_loop"]

def running_loop() -> AbstractEventLoop | None: ...

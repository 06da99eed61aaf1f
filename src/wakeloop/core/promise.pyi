import asyncio
from typing import TypeVar

_T = TypeVar("_T")

# It is not a subclass at run time, but passes for one in isinstance().
class Promise(asyncio.Future[_T]): ...

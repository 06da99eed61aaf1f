import asyncio
from typing import TypeVar

from typing_extensions import disjoint_base

_T = TypeVar("_T")

# It is not a subclass at run time, but passes for one in isinstance().
@disjoint_base
class Promise(asyncio.Future[_T]): ...

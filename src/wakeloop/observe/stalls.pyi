from collections.abc import Callable
from datetime import timedelta
from typing import Self, final

from wakeloop.observe.stall import Stall

STALLS_KEPT: int

@final
class on_stall:
    def __new__(cls, seconds: float | timedelta, callback: Callable[[Stall], object]) -> Self: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

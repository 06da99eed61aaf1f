from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Literal

def interval(
    period: float | timedelta, missed: Literal["burst", "skip"] = "burst"
) -> AsyncIterator[float]: ...

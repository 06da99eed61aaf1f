"""Exercise 3: both halves of `await`, with what the tutorial's `Machine` left out.

Try it first without looking at the tutorial.

- `await future` yields the future itself, and gives the value that is sent back.
- `Driver.poll` runs the coroutine as far as it will go.
- If a future's `poll` raises, close that future, and raise the error at the coroutine's `await`.
  A coroutine's `throw(error)` is like its `send(value)`, but raises there.
- `asyncio.sleep(0)` yields None, to let other tasks run. Return PENDING, and remember the one rule.
- `Driver.close` closes the future that is being awaited, and then the coroutine.

Test it with: python exercises/check.py 3
"""

from collections.abc import Coroutine, Generator
from typing import Any

import wakeloop as wl


class Awaitable(wl.Future[Any]):
    """The base of the futures that `Driver` understands."""

    def __await__(self) -> Generator[Any, Any, Any]:
        raise NotImplementedError("write Awaitable.__await__")


class Driver(wl.Future[Any]):
    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.coroutine = coroutine

    def poll(self, cx: wl.Context) -> wl.Poll[Any]:
        raise NotImplementedError("write Driver.poll")

    def close(self) -> None:
        raise NotImplementedError("write Driver.close")

"""Exercise 1: a latch, which any number of tasks can wait on until somebody opens it.

`Wait.poll` breaks the one rule: it returns PENDING, and nobody will ever wake its task. Fix that.

- `open` wakes everyone who is waiting. A mailbox's one slot is not enough for that.
- A `Wait` may be polled many times, with different wakers. Only its newest is to be woken.
- The latch keeps no waker that it has woken, nor that of a `Wait` which was closed.

Test it with: python exercises/check.py 1
"""

import wakeloop as wl


class Latch:
    def __init__(self) -> None:
        self.is_open = False

    def wait(self) -> "Wait":
        return Wait(self)

    def open(self) -> None:
        self.is_open = True


class Wait(wl.Future[None]):
    def __init__(self, latch: Latch) -> None:
        self.latch = latch

    def poll(self, cx: wl.Context) -> wl.Poll[None]:
        if self.latch.is_open:
            return wl.Ready(None)
        return wl.PENDING

    def close(self) -> None:
        pass

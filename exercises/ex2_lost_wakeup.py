"""Exercise 2: one thread sends a value, and a task on another thread awaits it.

This code works nearly every time. But it has two lost wakeups, one in each method, which would hang
a program once in a long while. Fix both, without a lock. Then make sure that no waker is left in
the slot once `poll` has returned Ready.

The test needs no luck. It stops one method at each of its lines in turn, and there runs the other
on a second thread.

Test it with: python exercises/check.py 2
"""

import wakeloop as wl


class Oneshot(wl.Future[str]):
    def __init__(self) -> None:
        self.value: str | None = None
        self.waker = wl.AtomicWaker()

    def send(self, value: str) -> None:
        self.waker.wake()
        self.value = value

    def poll(self, cx: wl.Context) -> wl.Poll[str]:
        if self.value is not None:
            return wl.Ready(self.value)
        self.waker.register(cx.waker)
        return wl.PENDING

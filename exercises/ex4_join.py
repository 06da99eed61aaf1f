"""Exercise 4: wait for all of many futures, and poll only those that were woken.

This `Join` gives the right answer. But its children share one waker, so it cannot tell which of
them woke it, and polls them all. A thousand children that finish one by one cost half a million
polls.

Make it a small executor. Give each child a waker of its own, from `wl.Waker.from_fn`, which notes
that child and then wakes whoever polled the `Join` last. Let go of that waker once the `Join` is
ready or closed. You need not think about threads.

Test it with: python exercises/check.py 4
"""

from typing import Any

import wakeloop as wl


class Join(wl.Future[list[Any]]):
    def __init__(self, *children: wl.Future[Any]) -> None:
        self.unfinished = dict(enumerate(children))
        self.values: list[Any] = [None] * len(children)

    def poll(self, cx: wl.Context) -> wl.Poll[list[Any]]:
        for index in list(self.unfinished):
            answer = self.unfinished[index].poll(cx)
            if answer is not wl.PENDING:
                self.values[index] = answer.value
                del self.unfinished[index]
        return wl.PENDING if self.unfinished else wl.Ready(self.values)

    def close(self) -> None:
        for child in self.unfinished.values():
            child.close()

"""Exercise 6: two wrappers for work that a cancellation must wait for, on the real executor.

`Uncancellable` is rule 6: its future runs to the end, and gives its value. Write `begin_cancel`.
You need not remember the request, since by rule 1 the task keeps it. A wrapper must also pass
`close` and `put_back` on to its future.

`Grace` is the same, but it puts the cancellation off only for a while.

- The first request starts a timer of `seconds`. `wl.sleep(seconds)` is a future that you can poll.
- Another request while the timer runs changes nothing: it neither restarts nor ends the wait.
- When the timer is ready, call the future's `begin_cancel`. If that returns True, go on polling the
  future. If not, raise `asyncio.CancelledError`, and the task will call your `close`.
- From then on, pass each new request straight to the future.
- A timer keeps its waker until it is ready or closed, so close it once you no longer need it.

Test it with: python exercises/check.py 6
"""

from typing import Any

import wakeloop as wl


class Uncancellable(wl.Future[Any]):
    def __init__(self, future: wl.Future[Any]) -> None:
        self.future = future

    def poll(self, cx: wl.Context) -> wl.Poll[Any]:
        return self.future.poll(cx)


class Grace(Uncancellable):
    def __init__(self, future: wl.Future[Any], seconds: float) -> None:
        super().__init__(future)
        self.seconds = seconds

"""A timer future: a thread sleeps, marks the shared state, and wakes the task."""

import threading

import wakeloop as wl


class TimerFuture(wl.Future[None]):
    def __init__(self, seconds: float) -> None:
        # The lock guards `done` and `waker`. Without it the thread could finish just after poll
        # has looked at `done`, and find no waker yet.
        self.lock = threading.Lock()
        self.done = False
        self.waker: wl.Waker | None = None
        self.thread = threading.Timer(seconds, self.expire)
        self.thread.start()

    def expire(self) -> None:
        with self.lock:
            self.done = True
            waker, self.waker = self.waker, None
        if waker is not None:
            waker.wake()  # Outside the lock, because a wake can run any code.

    def poll(self, cx: wl.Context) -> wl.Poll[None]:
        with self.lock:
            if self.done:
                return wl.Ready(None)
            # A future can pass from one task to another, so the newest waker is the one to keep.
            if self.waker is None or not self.waker.will_wake(cx.waker):
                self.waker = cx.waker.clone()
            return wl.PENDING

    def close(self) -> None:
        """The task was cancelled, so the thread can stop."""
        self.thread.cancel()


async def main() -> None:
    await TimerFuture(0.2)
    print("timer done")


if __name__ == "__main__":
    wl.run(main())

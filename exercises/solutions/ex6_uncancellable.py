"""A solution to exercise 6. The real one is src/wakeloop/tasks/combinator.pyx."""

from asyncio import CancelledError
from typing import Any

import wakeloop as wl


class Uncancellable(wl.Future[Any]):
    def __init__(self, future: wl.Future[Any]) -> None:
        self.future = future

    def poll(self, cx: wl.Context) -> wl.Poll[Any]:
        return self.future.poll(cx)

    def begin_cancel(self, message: object) -> bool:
        return True  # The future is never told, so its value will beat the request.

    def close(self) -> None:
        self.future.close()

    def put_back(self, value: Any) -> bool:
        return self.future.put_back(value)


class Grace(Uncancellable):
    def __init__(self, future: wl.Future[Any], seconds: float) -> None:
        super().__init__(future)
        self.seconds = seconds
        self.deadline: wl.Future[None] | None = None
        self.has_expired = False

    def poll(self, cx: wl.Context) -> wl.Poll[Any]:
        if self.deadline is not None and self.deadline.poll(cx) is not wl.PENDING:
            self.deadline, self.has_expired = None, True
            if not self.future.begin_cancel(None):
                raise CancelledError
        answer = self.future.poll(cx)
        if answer is not wl.PENDING:
            self.stop_the_clock()
        return answer

    def begin_cancel(self, message: object) -> bool:
        if self.has_expired:
            return self.future.begin_cancel(message)
        if self.deadline is None:
            self.deadline = wl.sleep(self.seconds)
        return True

    def close(self) -> None:
        self.stop_the_clock()
        super().close()

    def stop_the_clock(self) -> None:
        if self.deadline is not None:
            self.deadline.close()

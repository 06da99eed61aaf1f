"""Our loop as CPython's Task and Future tests want one: with a clock that a generator moves.

After each turn the generator is sent the time of every new timer, and answers how far to advance.
"""

import asyncio
import heapq
from collections.abc import Callable, Generator
from typing import Any

from wakeloop.loop.event_loop import EventLoop

Script = Generator[float | None, float, None]


class ScriptedLoop(EventLoop):
    def __init__(self, script: Callable[[], Script] | None = None) -> None:
        super().__init__()
        self.now = 0.0
        self.timers: list[Any] = []
        self.unannounced: list[float] = []
        self.script = script() if script else None
        if self.script:
            next(self.script)

    def time(self) -> float:
        return self.now

    def advance_time(self, seconds: float | None) -> None:
        self.now += seconds or 0

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        self._check_usable()
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self.timers, timer)
        self.unannounced.append(when)
        return timer

    def _run_once(self) -> None:
        while self.timers and self.timers[0].when() < self.now + 1e-9:
            self.call_soon(run_timer, heapq.heappop(self.timers))
        # A loop that is stopping makes one turn, without waiting.
        stopping, self._stopping = self._stopping, True
        self.stop_requested = stopping
        try:
            self._run_turns(False)
        finally:
            self._stopping = self.stop_requested
        announce, self.unannounced = self.unannounced, []
        for when in announce:
            assert self.script, "a timer was set on a loop that has no script"
            self.advance_time(self.script.send(when))

    def stop(self) -> None:
        self.stop_requested = self._stopping = True

    def close(self) -> None:
        super().close()
        self.timers.clear()
        script, self.script = self.script, None
        if script:
            try:
                script.send(0)
            except StopIteration:
                return
            raise AssertionError("the script expected more timers")


def run_timer(timer: Any) -> None:
    if not timer.cancelled():
        timer._run()

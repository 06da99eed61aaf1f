"""Waiting for a future on a plain thread, which sleeps until it is woken."""

import contextlib
import queue
from typing import TypeVar

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.future import Future
from wakeloop.core.poll import Ready
from wakeloop.core.waker import Context, Waker
from wakeloop.runtime.runtime import executor_is_running

T = TypeVar("T")

# Python handles a signal, and without the GIL frees what another thread has dropped, only when
# this thread runs. What was dropped may be the other end of the channel.
LONGEST_SLEEP = 0.1


def require_plain_thread(verb: str) -> None:
    if executor_is_running() or running_loop() is not None:
        raise RuntimeError(
            f"{verb}_blocking() would block the executor or event loop that this thread runs: "
            f"await {verb}() here, or call try_{verb}()"
        )


def park_until_ready(future: Future[T]) -> T:
    """The future's value. If the wait is interrupted, as by Ctrl-C, the future is closed."""
    wakes: queue.SimpleQueue[None] = queue.SimpleQueue()  # Even a destructor may call its put().
    cx = Context(Waker.from_fn(lambda: wakes.put(None)))
    try:
        while not isinstance(answer := future.poll(cx), Ready):
            with contextlib.suppress(queue.Empty):
                wakes.get(timeout=LONGEST_SLEEP)
    except BaseException:
        future.close()
        raise
    return answer.value

"""Waiting for a future on a plain thread, which sleeps until it is woken."""

import contextlib
import queue
from typing import TypeVar

from wakeloop.core.future import Future
from wakeloop.core.poll import Ready
from wakeloop.core.waker import Context, Waker

T = TypeVar("T")

# Python handles a signal, and without the GIL frees what another thread has dropped, only when
# this thread runs. What was dropped may be the other end of the channel.
LONGEST_SLEEP = 0.1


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

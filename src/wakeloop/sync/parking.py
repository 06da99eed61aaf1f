"""Waiting for a future on a plain thread, which sleeps until it is woken."""

import queue
import threading
from asyncio import CancelledError
from typing import TypeVar

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.future import Future
from wakeloop.core.poll import Ready
from wakeloop.core.waker import Context, Waker
from wakeloop.loop.loop_core import every_loop
from wakeloop.runtime.runtime import executor_is_running

T = TypeVar("T")

# Python handles a signal, and without the GIL frees what another thread has dropped, only when
# this thread runs. What was dropped may be the other end of the channel.
LONGEST_SLEEP = 0.1
# How long a close waits for a thread outside the pool, which may only be slow to serve a channel.
SECONDS_FOR_OTHER_THREADS = 5

# Each thread that is parked, with its queue of wakes.
parked: dict[threading.Thread, queue.SimpleQueue[None]] = {}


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
    thread, seconds_stuck = threading.current_thread(), 0.0
    try:
        while not isinstance(answer := future.poll(cx), Ready):
            parked[thread] = wakes
            try:
                wakes.get(timeout=LONGEST_SLEEP)
            except queue.Empty:
                limit = seconds_close_waits_for(thread)
                seconds_stuck = 0 if limit is None else seconds_stuck + LONGEST_SLEEP
                if limit is not None and seconds_stuck > limit:
                    raise CancelledError("this thread's loop is closing") from None
            finally:
                parked.pop(thread, None)
    except BaseException:
        future.close()
        raise
    return answer.value


def seconds_close_waits_for(thread: threading.Thread) -> float | None:
    """None unless a closing loop waits for this thread of its pool, and none of them can go on."""
    for loop in every_loop():
        if not loop._executor_shutdown_called:
            continue
        pool = {*loop._pool_threads, *getattr(loop._default_executor, "_threads", ())}
        if thread in pool:
            free = {each for each in threading.enumerate() if not is_parked(each)}
            if free & pool:
                return None
            has_others = any(each.ident != loop._thread_id for each in free)
            return SECONDS_FOR_OTHER_THREADS if has_others else 0
    return None


def is_parked(thread: threading.Thread) -> bool:
    return (wakes := parked.get(thread)) is not None and wakes.empty()

"""Exercise 5: a task's flags and its count of wakers, in one integer.

`CountedTask` changed its flag and its count in separate steps, and another thread could come
between them. If the whole state is one word, the processor can replace it in one step. Each change
is then a plain function from the old word to the new, and whoever turns SCHEDULED on puts the task
in the queue.

A task with no flag is idle. Write the four functions that are missing. Each only returns the new
word. Afterwards, compare them with csrc/task_state.h.

Test it with: python exercises/check.py 5
"""

import wakeloop as wl  # noqa: F401 (park will need it)

SCHEDULED = 1  # In the ready queue.
RUNNING = 2  # Being polled.
NOTIFIED = 4  # Woken while RUNNING, and so owed another poll.
ONE_WAKER = 8  # The bits above the flags count the wakers.


def wakers(word: int) -> int:
    return word // ONE_WAKER


def clone(word: int) -> int:
    return word + ONE_WAKER


def start(word: int) -> int:
    """The executor has taken the task from the queue, and is about to poll it."""
    return word - SCHEDULED + RUNNING


def wake_by_ref(word: int) -> int:
    """Have the task polled again. One that is RUNNING must not join the queue yet."""
    raise NotImplementedError("write wake_by_ref")


def wake(word: int) -> int:
    """Wake the task, and use one waker up."""
    raise NotImplementedError("write wake")


def drop(word: int) -> int:
    """Give one waker up. If an idle task has none left, schedule it, so that `park` can raise."""
    raise NotImplementedError("write drop")


def park(word: int) -> int:
    """The poll has returned PENDING, so the task stops RUNNING. It may be owed another poll.

    Raise `wl.LostWakeError` if no other poll can ever come.
    """
    raise NotImplementedError("write park")

"""What wakeloop does around a fork, as one list of hooks. Windows has no fork, and runs none.

Modules add theirs as they are imported, so the list is in the order of the layers. The hooks that
come before a fork run from the top layer down, and those that come after it from the bottom up.

The signals that we handle are blocked throughout. Python forgets one that a new child catches
before its hooks have run, and a loop's would reach the parent, through the pipe that they share.
No others are blocked, since a thread that another library's hook starts inherits the mask.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable

Hook = Callable[[], object]

hooks: dict[str, list[Hook]] = {"before": [], "after_in_parent": [], "after_in_child": []}
handled_signals: list[Callable[[], Iterable[int]]] = []  # Each says which signals to block.
forking = threading.local()


def register_at_fork(**new_hooks: Hook) -> None:
    """As `os.register_at_fork`."""
    for moment, hook in new_hooks.items():
        hooks[moment].append(hook)


def call_each(functions: Iterable[Hook]) -> None:
    """Call them from the last to the first. One that raises does not stop the rest."""
    with contextlib.ExitStack() as stack:
        for function in functions:
            stack.callback(function)


def before_fork() -> None:
    forking.hooks = {moment: each[:] for moment, each in hooks.items()}  # An import may add more.
    numbers = {number for find in handled_signals for number in find()}
    forking.blocked = numbers - signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    call_each(forking.hooks["before"])


def after_fork(moment: str) -> None:
    try:
        call_each(reversed(forking.hooks[moment]))
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, vars(forking).pop("blocked", ()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=before_fork,
        after_in_parent=lambda: after_fork("after_in_parent"),
        after_in_child=lambda: after_fork("after_in_child"),
    )

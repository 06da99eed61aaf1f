"""What wakeloop does around a fork, as one list of hooks. Windows has no fork, and runs none.

Modules add theirs as they are imported, so the list is in the order of the layers. The hooks that
come before a fork run from the top layer down, and those that come after it from the bottom up.

Signals are blocked throughout. Python forgets one that a new child catches before its hooks have
run, and until then a loop's would reach the parent, through the pipe that the two still share.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable

Hook = Callable[[], object]

hooks: dict[str, list[Hook]] = {"before": [], "after_in_parent": [], "after_in_child": []}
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
    forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    forking.hooks = {moment: each[:] for moment, each in hooks.items()}  # An import may add more.
    call_each(forking.hooks["before"])


def after_fork(moment: str) -> None:
    try:
        call_each(reversed(forking.hooks[moment]))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=before_fork,
        after_in_parent=lambda: after_fork("after_in_parent"),
        after_in_child=lambda: after_fork("after_in_child"),
    )

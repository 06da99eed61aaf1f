"""What the combinators, and the futures that they make of their arguments, have in common."""

from asyncio import CancelledError
from collections.abc import Callable
from typing import TypeVar

from wakeloop.combinators.supervisor import Supervisor

T = TypeVar("T")


class Branch(Supervisor[T]):
    """A node in a tree of combinators."""

    # Whether a combinator that is done with it cancels it and waits. If not, it closes it.
    _owns_its_work = True
    # Set by a `select` above it, which must stop the others as soon as this one is sure to finish.
    _on_decided: Callable[[], None] | None = None
    # What it raises when it has wound down.
    _cancellation: CancelledError | None = None

    def _wind_down(self, message: object) -> None:
        self._cancellation = CancelledError() if message is None else CancelledError(message)

    def _announce_decision(self) -> None:
        callback, self._on_decided = self._on_decided, None
        if callback is not None:
            callback()

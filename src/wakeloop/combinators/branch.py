"""What the combinators, and the futures that they make of their arguments, have in common."""

from asyncio import CancelledError
from collections.abc import Callable
from typing import TypeVar

from wakeloop.combinators.supervisor import Supervisor

T = TypeVar("T")


class Branch(Supervisor[T]):
    """A node in a tree of combinators.

    Once released it must hold no error, and no task that has one. The error's traceback holds it,
    and the cycle would keep every frame there alive, with any channel end that is in one.
    """

    # Whether a combinator that is done with it cancels it and waits. If not, it closes it.
    _owns_its_work = True
    # Set by a `select` above it, which must stop the others as soon as this one is sure to finish.
    _on_decided: Callable[[], None] | None = None
    # Whether it was cancelled while it still had work under way, and with what message.
    _is_cancelled = False
    _message: object = None

    def _wind_down(self, message: object) -> None:
        self._is_cancelled, self._message = True, message

    def _cancellation(self) -> CancelledError:
        return CancelledError() if self._message is None else CancelledError(self._message)

    def _announce_decision(self) -> None:
        callback, self._on_decided = self._on_decided, None
        if callback is not None:
            callback()

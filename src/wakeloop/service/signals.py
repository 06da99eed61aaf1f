"""`signals`: a process's signals as a channel."""

import contextlib
import functools
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from wakeloop.loop.signals import VALID_SIGNALS
from wakeloop.runtime.runtime import require_executor
from wakeloop.service.on_loop import call_on_the_loop
from wakeloop.sync.channel import ChannelClosed, Receiver, Sender, channel

Number = TypeVar("Number", bound=int)


class Audience:
    """The blocks that receive one signal. They share its handler, since they end in any order."""

    def __init__(self, number: int, first: Sender[Any]) -> None:
        self.senders = [first]
        deliver = functools.partial(self.deliver, number)
        self.restore = require_executor("signals()")._catch(number, deliver)

    def deliver(self, number: int) -> None:
        for sender in self.senders:
            with contextlib.suppress(ChannelClosed):
                sender.try_send(number)


audiences: dict[tuple[object, int], Audience] = {}  # By loop. Only the main thread uses it.


@contextlib.asynccontextmanager
async def signals(*numbers: Number) -> AsyncIterator[Receiver[Number]]:
    """A block in which these signals go to a `Receiver`. Leaving restores their handlers."""
    if not numbers or not VALID_SIGNALS.issuperset(numbers):
        raise ValueError(f"signals() needs at least one signal, such as SIGTERM, not {numbers!r}")
    keys = {(require_executor("signals()"), each) for each in VALID_SIGNALS if each in numbers}
    sender, receiver = channel[Number](None)
    joined = []

    def join() -> None:
        for key in keys:
            if key in audiences:
                audiences[key].senders.append(sender)
            else:
                audiences[key] = Audience(key[1], sender)
            joined.append(key)

    def leave() -> None:
        for key in joined:
            if len(audiences[key].senders) > 1:
                audiences[key].senders.remove(sender)
            else:
                audiences.pop(key).restore()
        sender.close()

    try:
        await call_on_the_loop(join)
        yield receiver
    finally:
        await call_on_the_loop(leave)

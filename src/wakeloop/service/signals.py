"""`signals`: a process's signals as a channel."""

import contextlib
import functools
import threading
from collections.abc import AsyncIterator
from signal import Signals

from wakeloop.runtime.runtime import require_executor
from wakeloop.service.on_loop import call_on_the_loop
from wakeloop.sync.channel import ChannelClosed, Receiver, Sender, channel


class Audience:
    """The blocks that receive one signal. They share its handler, since they end in any order."""

    def __init__(self, number: Signals) -> None:
        self.senders: list[Sender[Signals]] = []
        deliver = functools.partial(self.deliver, number)
        self.restore = require_executor("signals()")._catch(number, deliver)

    def deliver(self, number: Signals) -> None:
        for sender in self.senders:
            with contextlib.suppress(ChannelClosed):
                sender.try_send(number)


audiences: dict[tuple[object, Signals], Audience] = {}  # By loop. Only the main thread uses it.


@contextlib.asynccontextmanager
async def signals(*numbers: int) -> AsyncIterator[Receiver[Signals]]:
    """A block in which these signals go to a `Receiver`. Leaving restores their handlers."""
    if not numbers:
        raise ValueError("signals() needs at least one signal, such as signal.SIGTERM")
    keys = {(require_executor("signals()"), Signals(number)) for number in numbers}
    sender, receiver = channel[Signals](None)
    joined = []

    def join() -> None:
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("signals() needs an executor whose loop runs on the main thread")
        for key in keys:
            if key not in audiences:
                audiences[key] = Audience(key[1])
            audiences[key].senders.append(sender)
            joined.append(key)

    def leave() -> None:
        sender.close()
        for key in joined:
            audiences[key].senders.remove(sender)
            if not audiences[key].senders:
                audiences.pop(key).restore()

    try:
        await call_on_the_loop(join)
        yield receiver
    finally:
        await call_on_the_loop(leave)

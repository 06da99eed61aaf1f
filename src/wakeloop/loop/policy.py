"""The older way to switch, for programs and servers that ask asyncio for their loop."""

import asyncio
import warnings

from wakeloop.loop.event_loop import EventLoop

HAS_POLICIES = hasattr(asyncio, "set_event_loop_policy")  # Python 3.16 has none.

if HAS_POLICIES:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):

        class EventLoopPolicy(asyncio.DefaultEventLoopPolicy):
            """An asyncio policy whose loops are wakeloop's."""

            def new_event_loop(self) -> EventLoop:
                return EventLoop()


def install() -> None:
    """Have `asyncio.run`, `asyncio.Runner` and `asyncio.new_event_loop` give wakeloop's loop."""
    if not HAS_POLICIES:
        asyncio.new_event_loop = asyncio.events.new_event_loop = EventLoop
        return
    # Policies are deprecated from 3.14, but they also reach code that has imported that function.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        asyncio.set_event_loop_policy(EventLoopPolicy())

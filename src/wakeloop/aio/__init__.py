"""The executor as an asyncio event loop."""

from wakeloop.aio.loop import EventLoop, new_event_loop

__all__ = ["EventLoop", "new_event_loop"]

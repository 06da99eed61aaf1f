"""Makes each usual way of asking for a new loop give the loop under test."""

import asyncio
import os
import pkgutil

OUR_FACTORY = "wakeloop:new_event_loop"


def install() -> None:
    """Call this after `loop_witness.install`, which must come before uvloop's import."""
    import uvloop

    factory = pkgutil.resolve_name(os.environ.get("CONFORMANCE_LOOP", OUR_FACTORY))
    asyncio.unix_events._UnixDefaultEventLoopPolicy._loop_factory = staticmethod(factory)
    # anyio, aiohttp and uvicorn each have a place for uvloop, which ours takes.
    uvloop.new_event_loop = factory
    if hasattr(asyncio, "EventLoop"):
        # This ignores the policy. It stays a class, so that as a class attribute it is not bound.
        asyncio.EventLoop = type("EventLoop", (), {"__new__": lambda cls: factory()})

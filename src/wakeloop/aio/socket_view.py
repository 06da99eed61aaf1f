"""What a stream transport gives for `get_extra_info("socket")`."""

import asyncio
import weakref
from collections.abc import Callable
from typing import Any

from wakeloop.core.asyncio_private import TransportSocket


def after_held_writes(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(view: "SocketView", /, *args: object, **options: object) -> Any:
        if transport := view._transport():
            transport.get_write_buffer_size()  # This sends them.
        return method(view, *args, **options)

    return call


class SocketView(TransportSocket):  # type: ignore[misc]
    """asyncio's wrapper, but nothing done through it can overtake the transport's writes."""

    __slots__ = ("_transport",)
    _transport: weakref.ref[asyncio.WriteTransport]

    dup = after_held_writes(TransportSocket.dup)
    fileno = after_held_writes(TransportSocket.fileno)
    setsockopt = after_held_writes(TransportSocket.setsockopt)
    shutdown = after_held_writes(TransportSocket.shutdown)

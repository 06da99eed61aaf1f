"""Tests that asyncio's own loop passes and ours must fail, by suite. A pass fails the run.

A key is a test's id without its file. With no parameters, it stands for them all.
"""

import sys

KNOWN_DIFFERENCES: dict[str, dict[str, str]] = {
    "aiohttp": {
        "test_keepalive_expires_on_time": (
            "it makes a mock of loop.time jump, which does not move a timer that is already set"
        ),
    },
    "anyio": {},
}

if sys.version_info >= (3, 14):
    KNOWN_DIFFERENCES["anyio"]["test_asyncio_call_graph[asyncio+uvloop-anyio]"] = (
        "future_add_to_awaited_by ignores tasks that are not asyncio's own"
    )

"""A pytest plugin that puts the loop under test where anyio's suite has uvloop."""

import os
import pkgutil

import pytest
import uvloop

uvloop.new_event_loop = pkgutil.resolve_name(os.environ["CONFORMANCE_LOOP"])

# What asyncio's own loop passes and ours does not. docs/asyncio.md lists each.
KNOWN_DIFFERENCES = {
    "test_asyncio_call_graph[asyncio+uvloop-anyio]": (
        "3.14's future_add_to_awaited_by ignores tasks that are not asyncio's own"
    ),
}


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if reason := KNOWN_DIFFERENCES.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

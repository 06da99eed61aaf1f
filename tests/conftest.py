import logging
import sys

import pytest

REACTORS = ["epoll", "selectors"] if sys.platform == "linux" else ["selectors"]


@pytest.fixture(params=REACTORS)
def reactor(request, monkeypatch):
    """Runs a test on each kind of reactor."""
    monkeypatch.setenv("WAKELOOP_REACTOR", request.param)
    return request.param


@pytest.fixture(autouse=True)
def reports():
    """The errors that loops have logged. A test that expects some must check and clear them."""
    records = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = records.append
    logger = logging.getLogger("asyncio")
    logger.addHandler(handler)
    yield records
    logger.removeHandler(handler)
    assert [record.getMessage() for record in records] == []

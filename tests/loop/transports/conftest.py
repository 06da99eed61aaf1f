import asyncio

import pytest


@pytest.fixture
def stock_loop():
    """Our sockets follow the selector loop, on Windows too."""
    return asyncio.SelectorEventLoop

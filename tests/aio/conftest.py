import asyncio
import inspect
import ssl

import pytest

import wakeloop as wl


def run_with(factory):
    with asyncio.Runner(loop_factory=factory) as runner:
        yield runner.get_loop()


@pytest.fixture
def our_loop(reactor):
    """For what wakeloop promises beyond asyncio."""
    yield from run_with(wl.new_event_loop)


@pytest.fixture(params=["wakeloop", "selectors", "asyncio"])
def loop(request, monkeypatch):
    """Each kind of loop. Passing on asyncio's own shows that a test asks for the right thing."""
    if request.param == "selectors":
        monkeypatch.setenv("WAKELOOP_REACTOR", "selectors")
    yield from run_with(asyncio.new_event_loop if request.param == "asyncio" else wl.new_event_loop)


@pytest.fixture(scope="session")
def contexts():
    """The TLS contexts of a client, and of a server that it trusts as localhost."""
    authority = pytest.importorskip("trustme").CA()
    client = ssl.create_default_context()
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(client)
    authority.issue_cert("localhost").configure_cert(server)
    return client, server


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine on its `loop` or `our_loop`."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    (arguments.get("loop") or arguments["our_loop"]).run_until_complete(test(**arguments))
    return True

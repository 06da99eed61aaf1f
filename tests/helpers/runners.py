"""Fixtures that run a test on each kind of task and loop."""

import asyncio
import inspect

import pytest

import wakeloop as wl
from wakeloop.runtime.poller import POLLER_NAMES


def in_local_task(main):
    return wl.run(main)


def in_stock_task(main):
    async def start():
        return await asyncio.Task(main)

    return wl.run(start())


def on_worker(main, workers=1):
    """With one worker, tasks take turns as they do on a loop."""
    with wl.Executor(workers=workers) as executor:
        return executor.block_on(executor.spawn(main))


def on_uvloop(main):
    try:
        import uvloop
    except ImportError:
        main.close()
        pytest.skip("uvloop is not installed")
    return uvloop.run(main)


EXECUTORS = {"local": in_local_task, "stock-task": in_stock_task, "worker": on_worker}
LOOPS = {"asyncio": asyncio.run, "uvloop": on_uvloop}


@pytest.fixture(params=EXECUTORS)
def run(request):
    """Each kind of task that a wakeloop executor has."""
    return EXECUTORS[request.param]


@pytest.fixture(params=EXECUTORS | LOOPS)
def run_anywhere(request):
    """Those, and other event loops."""
    return (EXECUTORS | LOOPS)[request.param]


@pytest.fixture
def run_in_parallel():
    return lambda main: on_worker(main, workers=3)


def run_with(factory):
    with asyncio.Runner(loop_factory=factory) as runner:
        yield runner.get_loop()


@pytest.fixture
def our_loop(reactor):
    """For what wakeloop promises beyond asyncio."""
    yield from run_with(wl.new_event_loop)


@pytest.fixture
def stock_loop():
    """What makes asyncio's own loop. On Windows that is the proactor loop."""
    return asyncio.new_event_loop


@pytest.fixture(params=["wakeloop", *POLLER_NAMES[1:], "asyncio"])
def loop(request, monkeypatch, stock_loop):
    """Each kind of loop. Passing on asyncio's own shows that a test asks for the right thing."""
    if request.param == "selectors":
        monkeypatch.setenv("WAKELOOP_REACTOR", "selectors")
    yield from run_with(stock_loop if request.param == "asyncio" else wl.new_event_loop)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine on its `loop` or `our_loop`."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    (arguments.get("loop") or arguments["our_loop"]).run_until_complete(test(**arguments))
    return True

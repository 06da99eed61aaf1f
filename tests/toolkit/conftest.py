"""Ways to run a test's `main`, by where it is to run."""

import asyncio

import pytest

import wakeloop as wl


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

"""Programs that patch, step or search the loop without knowing that it is ours."""

import asyncio
import textwrap
from importlib.util import find_spec

import pytest
from support import run_script

import wakeloop as wl

PATCHES = {
    "gevent": "import gevent.monkey; gevent.monkey.patch_all()\n",
    "eventlet": "import eventlet; eventlet.monkey_patch()\n",
}


@pytest.fixture(params=PATCHES)
def patch(request, monkeypatch):
    monkeypatch.delenv("WAKELOOP_REACTOR", raising=False)
    if find_spec(request.param) is None:  # Importing it here would patch or warn.
        pytest.skip(f"{request.param} is not installed")
    return PATCHES[request.param]


@pytest.mark.parametrize("before", ["", "import wakeloop\n"], ids=["patched first", "patched last"])
def test_green_threads_run_while_the_loop_waits(patch, before):
    source = """
        import asyncio, wakeloop

        async def main():
            print(await asyncio.to_thread(len, "abc"))
            print((await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80))[0][4])

        wakeloop.run(wakeloop.timeout(30, main()))
    """
    assert run_script(before + patch + textwrap.dedent(source)) == "3\n('127.0.0.1', 80)\n"


def test_a_loop_on_a_green_thread_serves_the_thread_that_started_it(patch):
    source = """
        import asyncio, threading, wakeloop

        loop = wakeloop.new_event_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        print(asyncio.run_coroutine_threadsafe(asyncio.sleep(0.001, "served"), loop).result())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    """
    assert run_script(patch + textwrap.dedent(source)) == "served\n"


def test_a_renamed_nest_asyncio_is_refused_and_the_loop_runs_on():
    pytest.importorskip("nest_asyncio")
    output = run_script("""
        import asyncio, importlib.util, runpy, wakeloop

        copy = runpy.run_path(importlib.util.find_spec("nest_asyncio").origin, run_name="debugger")

        async def main():
            try:
                copy["apply"]()
            except ValueError as error:
                print("not re-entrant" in str(error))
            await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(int))
            return await asyncio.wait_for(asyncio.sleep(0, "ran"), 30)

        print(wakeloop.run(main()), wakeloop.run(asyncio.sleep(0.001, "again")))
    """)
    assert output == "True\nran again\n"


def test_nest_asyncio_that_was_applied_to_the_default_loop_does_not_reach_ours():
    pytest.importorskip("nest_asyncio")
    output = run_script("""
        import asyncio, warnings, nest_asyncio

        with warnings.catch_warnings(action="ignore"):
            nest_asyncio.apply(loop := asyncio.new_event_loop())
        import wakeloop

        print(wakeloop.run(asyncio.sleep(0.001, "ran")))
        loop.close()
    """)
    assert output == "ran\n"


def test_a_method_that_runs_the_loop_can_be_wrapped_and_put_back():
    class Loop(wl.EventLoop):
        pass

    original, runs = Loop.run_forever, []
    Loop.run_forever = lambda self: runs.append(original(self))
    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(asyncio.sleep(0))
        Loop.run_forever = original
    assert runs == [None]


def test_a_stopped_loop_that_is_stepped_by_hand_takes_one_turn(loop):
    seen = []
    loop.call_soon(loop.call_soon, seen.append, "second turn")
    loop._run_once()
    assert seen == []
    loop._run_once()
    assert seen == ["second turn"]


def test_importing_leaves_no_task_future_or_transport_on_the_heap():
    output = run_script("""
        import asyncio, gc, wakeloop

        wakeloop.new_event_loop().close()
        kinds = asyncio.Future, asyncio.BaseTransport
        print([type(each) for each in gc.get_objects() if isinstance(each, kinds)])
    """)
    assert output == "[]\n"

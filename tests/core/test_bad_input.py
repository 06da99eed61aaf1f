import asyncio
import inspect
import sys
import threading

import pytest
from lacks import needs_fork, needs_threads_after_fork
from support import Gate, run_script

import wakeloop as wl


async def job():
    return 1


async def generator():
    yield 1


def was_closed(coroutine):
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CLOSED


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (job, r"call it first, as in job\(\)"),
        (Gate, "make an instance first"),
        (print, "spawn_blocking"),
        (generator, "async for"),
        (None, "async def"),
    ],
)
def test_what_cannot_be_awaited_is_refused_with_a_guess_at_the_cure(mistake, cure):
    async def main():
        for take in (wl.spawn, wl.spawn_local, wl.into_future):
            with pytest.raises(TypeError, match=cure):
                take(mistake)

    with wl.Executor() as executor:
        for take in (executor.spawn, executor.block_on):
            with pytest.raises(TypeError, match=cure):
                take(mistake)
    with pytest.raises(TypeError, match=cure):
        wl.run(mistake)
    wl.run(main())


def test_spawn_blocking_refuses_an_async_function():
    with pytest.raises(TypeError, match=r"goes to spawn\(\)"):
        wl.spawn_blocking(job)


@pytest.mark.parametrize("outer", [wl.run, asyncio.run])
def test_run_inside_run_is_refused(outer):
    async def main():
        coroutine = job()
        with pytest.raises(RuntimeError, match=r"wakeloop.run\(\) cannot be called.*use await"):
            wl.run(coroutine)
        return was_closed(coroutine)

    assert outer(main())


def test_an_executor_cannot_be_driven_or_closed_from_its_own_task():
    async def main():
        for method in (executor.tick, executor.run, executor.close):
            with pytest.raises(RuntimeError, match="cannot be called from a running"):
                method()
        return "unharmed"

    with wl.Executor() as executor:
        assert executor.block_on(main()) == "unharmed"


def test_an_executor_cannot_be_driven_by_two_threads():
    gate = Gate()
    with wl.Executor() as executor:
        thread = threading.Thread(target=executor.block_on, args=[gate])
        thread.start()
        gate.polled.wait()
        for method in (executor.tick, executor.run, executor.close):
            with pytest.raises(RuntimeError, match="another thread is running"):
                method()
        gate.open()
        thread.join()


@pytest.mark.parametrize("spawn", [wl.spawn, wl.spawn_local])
def test_spawn_with_no_executor_says_where_to_call_it(spawn):
    coroutine = job()
    with pytest.raises(RuntimeError, match=r"inside wakeloop.run"):
        spawn(coroutine)
    assert was_closed(coroutine)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("method", ["spawn", "block_on"])
def test_a_closed_executor_refuses_work(workers, method):
    executor, coroutine = wl.Executor(workers), job()
    executor.close()
    executor.close()
    with pytest.raises(RuntimeError, match="closed: make a new one"):
        getattr(executor, method)(coroutine)
    assert was_closed(coroutine)


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"workers": -1}, ValueError, "workers must be from 0"),
        ({"workers": 10**9}, ValueError, "workers must be from 0"),
        ({"workers": 1.5}, TypeError, "whole number"),
        ({"clock": "fake"}, ValueError, "'real' or 'virtual'"),
        ({"workers": 1, "seed": 1}, ValueError, "needs workers=0"),
        ({"workers": 1, "clock": "virtual"}, ValueError, "needs workers=0"),
    ],
)
def test_wrong_options_are_refused(options, error, complaint):
    with pytest.raises(error, match=complaint):
        wl.run(job(), **options)


def test_an_unknown_reactor_is_refused():
    source = """
        import os, wakeloop
        os.environ["WAKELOOP_REACTOR"] = "kqueue"
        try:
            wakeloop.Executor()
        except ValueError as error:
            print(error)
    """
    choices = {"linux": "'epoll' or 'selectors'", "win32": "'afd'"}.get(sys.platform, "'selectors'")
    assert run_script(source).endswith(f"set it to {choices}\n")


@pytest.mark.parametrize(
    ("cls", "use"),
    [
        (wl.Task, wl.Task.cancel),
        (wl.Task, wl.Task.get_loop),
        (wl.Executor, wl.Executor.tick),
        (wl.Executor, wl.Executor.close),
        (wl.net.TcpStream, wl.net.TcpStream.shutdown),
    ],
)
def test_an_object_made_by_new_alone_says_how_to_make_one(cls, use):
    with pytest.raises(RuntimeError, match=f"this {cls.__name__} .*: (make|get)"):
        use(cls.__new__(cls))


def test_no_object_made_by_new_alone_can_crash_the_interpreter():
    source = """
        import gc, importlib, pkgutil, sys, warnings
        import wakeloop as wl

        warnings.simplefilter("ignore")
        sys.unraisablehook = lambda report: None
        for module in pkgutil.walk_packages(wl.__path__, "wakeloop."):
            if not any(part in module.name for part in ("__main__", "_stopwatch", ".windows_")):
                importlib.import_module(module.name)

        def native_classes():
            for name, module in list(sys.modules.items()):
                if name.startswith("wakeloop.") and module.__file__.endswith((".so", ".pyd")):
                    for value in list(vars(module).values()):
                        if isinstance(value, type) and value.__module__ == name:
                            yield value

        cx = wl.Context(wl.Waker.noop())

        def prod():
            calls = 0
            for cls in native_classes():
                for name in dir(cls):
                    for args in [(), (None,), (cx,), (1,), (print,), (1, print), (None, None)]:
                        try:
                            blank = cls.__new__(cls)
                            if name != "_run_turns":  # It would run an empty loop for ever.
                                calls += 1
                                getattr(blank, name)(*args)
                        except BaseException:
                            pass
            gc.collect()
            return calls

        async def main():
            return prod()

        print(prod() > 1000, wl.run(main()) > 1000)
    """
    assert run_script(source).endswith("True True\n")


@needs_fork
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=needs_threads_after_fork)])
def test_an_executor_used_after_fork_is_refused_and_its_parent_is_unharmed(reactor, workers):
    source = f"""
        import os, socket, warnings
        import wakeloop as wl

        warnings.simplefilter("ignore", DeprecationWarning)
        near, far = socket.socketpair()
        stream = wl.net.TcpStream(near)

        async def hello():
            await wl.sleep(0.001)
            return "hello"

        with wl.Executor({workers}) as executor:
            reader = executor.spawn(stream.read(5))
            executor.block_on(wl.sleep(0.02))
            if os.fork() == 0:
                for use in (executor.spawn, executor.block_on):
                    try:
                        use(hello())
                    except RuntimeError as error:
                        print("before fork()" in str(error))
                stream.close()
                executor.close()
                print(wl.run(hello(), workers={workers}), flush=True)
                os._exit(0)
            assert os.wait()[1] == 0
            far.send(b"still")
            print(executor.block_on(reader))
    """
    assert run_script(source) == "True\nTrue\nhello\nb'still'\n"


@needs_fork
def test_a_child_forked_inside_a_task_can_run_its_own_executor():
    source = """
        import os
        import wakeloop as wl

        async def main():
            if os.fork() == 0:
                print(wl.run(wl.ready("child")), flush=True)
                os._exit(0)
            return os.wait()[1]

        print(wl.run(main()))
    """
    assert run_script(source) == "child\n0\n"


@needs_fork
def test_a_child_forked_inside_a_task_runs_none_of_its_parents_other_tasks():
    source = """
        import os
        import wakeloop as wl

        parent = os.getpid()

        async def fork():
            if os.fork():
                os.wait()

        async def bystander():
            print("bystander in the parent:", os.getpid() == parent, flush=True)

        async def main():
            await wl.join(wl.spawn(fork()), wl.spawn(bystander()))

        try:
            wl.run(main())
        except RuntimeError as error:
            print("before fork()" in str(error), flush=True)
            os._exit(0)
    """
    assert run_script(source) == "True\nbystander in the parent: True\n"


OPERATIONS = {
    "sleep": lambda: wl.sleep(1),
    "pending": wl.pending,
    "acquire": lambda: wl.Lock().acquire(),
    "wait": lambda: wl.Event().wait(),
    "recv": lambda: wl.channel()[1].recv(),
    "anext\\(interval": lambda: anext(wl.interval(1)),
    "anext\\(Unordered": lambda: anext(wl.Unordered()),
    "join": wl.join,
    "select": lambda: wl.select(wl.ready(1)),
    "timeout": lambda: wl.timeout(1, wl.ready(1)),
    "uncancellable": lambda: wl.uncancellable(wl.ready(1)),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_warns_unless_it_is_awaited_or_closed(name):
    closed = OPERATIONS[name]()
    closed.close()
    with pytest.warns(RuntimeWarning, match=f"{name}.* was never awaited"):
        OPERATIONS[name]()


def test_a_subprocess_on_a_worker_points_to_spawn_local():
    async def main():
        await wl.spawn(asyncio.create_subprocess_exec("true"))

    with pytest.raises(RuntimeError, match=r"no running event loop.*spawn_local"):
        wl.run(main(), workers=1)


def test_a_blocking_call_that_spawns_is_told_how_to_reach_the_executor():
    async def main():
        await wl.spawn_blocking(lambda: wl.spawn(job()))

    with pytest.raises(RuntimeError, match="call_soon_threadsafe"):
        wl.run(main())

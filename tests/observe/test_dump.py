"""`dump()`: the report on what every task is waiting for."""

import asyncio
import concurrent.futures
import gc
import os
import re
import socket
import threading
import tracemalloc

import pytest
from lacks import needs_descriptor_list, needs_fork
from support import Gate, descriptor_limit, run_script, settle

import wakeloop as wl


def without_ages(report):
    return re.sub(r" for [\d.]+ \S?s( to [\d.]+ \S?s)?", "", report)


def entry(report, name):
    """The lines about one task."""
    report = without_ages(report)
    (found,) = (block for block in report.split("\n\n") if block.startswith(f"{name}: "))
    return found.splitlines()


def functions(lines):
    return re.findall(r", in \S*?(\w+)$", "\n".join(lines), re.M)


def dump_beside(start):
    async def main():
        _kept = start()
        await settle()
        return wl.dump()

    return without_ages(wl.run(main()))


def test_it_descends_into_the_children_of_combinators():
    async def innermost():
        await Gate()

    async def child():
        await wl.select(wl.pending(), innermost())

    with wl.trace.record() as recording:
        report = dump_beside(lambda: wl.spawn(wl.timeout(60, child()), "parent"))
    assert re.search(r"inside parent\n.* in \S*child\n", report)
    assert re.search(r"waiting on Gate.*inside Task-\d+\n.* in \S*innermost\n", report)
    assert any(e.kind == "poll" and e.what.endswith("innermost") for e in recording.events)


def test_a_waiting_task_shows_its_future_its_wakers_and_its_awaits():
    async def inner():
        await Gate()

    async def outer():
        await inner()

    lines = entry(dump_beside(lambda: wl.spawn(outer(), "stuck")), "stuck")
    assert lines[0] == "stuck: waiting on Gate, 1 waker out"
    assert lines[3].startswith(f'  File "{__file__}", line {inner.__code__.co_firstlineno + 1},')
    assert lines[2::2] == ["    await inner()", "    await Gate()"]


def test_the_chain_goes_through_async_generators_and_await_methods():
    async def leaf():
        await wl.pending()

    class Wrapper:
        def __await__(self):
            return leaf().__await__()

    async def rows():
        yield await Wrapper()

    async def read():
        async for _ in rows():
            pass

    lines = entry(dump_beside(lambda: wl.spawn(read(), "reader")), "reader")
    assert functions(lines) == ["read", "rows", "leaf"]


def test_each_state_is_told_and_counted():
    async def wait_for(task):
        await task

    async def main():
        asyncio.current_task().set_name("main")
        wl.spawn(wait_for(wl.spawn(asyncio.Event().wait(), "child")), "parent")
        await settle()
        wl.spawn(wl.ready(1), "new").cancel()
        return wl.dump()

    report = wl.run(main())
    assert "An executor with 4 tasks: 2 waiting, 1 running, 1 queued" in report
    assert entry(report, "child")[0] == "child: waiting on Event, awaited by parent"
    assert entry(report, "parent")[0] == "parent: waiting on task child"
    assert entry(report, "new") == ["new: queued, being cancelled"]
    assert functions(entry(report, "main")) == ["main"]


def test_one_of_asyncios_own_tasks_is_listed():
    async def handler():
        await Gate()

    lines = entry(dump_beside(lambda: asyncio.Task(handler(), name="stock")), "stock")
    assert lines[0] == "stock: waiting on Gate"
    assert functions(lines) == ["handler"]


@pytest.mark.parametrize("workers", [0, 2])
def test_another_thread_sees_the_call_that_blocks_a_task(workers):
    def blocking_call():
        blocked.set()
        released.wait(30)

    async def handler():
        blocking_call()

    def look():
        blocked.wait(30)
        reports.append(wl.dump())
        released.set()

    blocked, released, reports = threading.Event(), threading.Event(), []
    thread = threading.Thread(target=look)
    thread.start()
    with wl.Executor(workers) as executor:
        executor.spawn(handler(), "blocker")
        executor.run()
    thread.join()
    lines = entry(reports[0], "blocker")
    assert lines[0].startswith("blocker: running")
    assert functions(lines)[:2] == ["handler", "blocking_call"]


def test_a_futures_repr_is_shown_unless_it_fails():
    class Labelled(Gate):
        def __repr__(self):
            return "<for row 7>"

    class Broken(Gate):
        def __repr__(self):
            raise ValueError

    report = dump_beside(lambda: (wl.spawn(Labelled(), "a"), wl.spawn(Broken(), "b")))
    assert entry(report, "a") == ["a: waiting on Labelled <for row 7>, 1 waker out"]
    assert entry(report, "b") == ["b: waiting on Broken, 1 waker out"]


def test_names_stay_on_their_line(hostile_names):
    for name in hostile_names:
        report = dump_beside(lambda name=name: wl.spawn(wl.pending(), name))
        assert all(line.isprintable() for line in report.split("\n"))
        assert re.search(r"^\S.*: waiting on PendingFuture", report, re.M)


def test_a_hundred_thousand_tasks_that_are_alike_are_one_entry():
    async def sleeper():
        await wl.pending()

    report = dump_beside(lambda: [wl.spawn(sleeper(), str(n)) for n in range(100_000)])
    assert "\n100,000 tasks (0, 1, 2, ...): waiting on PendingFuture\n" in report
    assert len(report.splitlines()) < 15


@pytest.mark.parametrize("start", [asyncio.create_task, asyncio.Task])
def test_it_names_what_is_waited_on_and_who_waits(start):
    async def wait(make):
        await make()

    async def gather():
        await asyncio.gather(start(asyncio.sleep(60), name="nap"))

    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.Queue().get(), name="member")

    async def main():
        locks = {"theirs": asyncio.Lock(), "ours": wl.Lock()}
        waits = {name: lock.acquire for name, lock in locks.items()}
        for acquire in waits.values():
            await acquire()
        waits |= {"reader": channel[1].recv, "long": lambda: wl.sleep(600)}
        _kept = [start(wait(make), name=name) for name, make in waits.items()]
        _kept += [start(gather(), name="gatherer"), start(grouped(), name="owner")]
        await asyncio.sleep(1)
        return wl.dump()

    channel = wl.channel()
    headlines = re.sub(r", 1 waker out", "", without_ages(wl.run(main(), clock="virtual")))
    assert {
        "theirs: waiting on Lock",
        "ours: waiting on Lock",
        "reader: waiting on Receiver.recv()",
        "long: sleeping",
        "nap: sleeping, awaited by gatherer",
        "gatherer: waiting on asyncio.gather",
        "member: waiting on Queue, awaited by owner",
        "owner: waiting on TaskGroup",
    } <= set(headlines.splitlines())


def test_with_no_tasks_it_says_so():
    assert "No wakeloop executor has a task." in run_script("import wakeloop as w; print(w.dump())")


def test_the_children_of_many_timeouts_are_one_entry():
    async def child():
        await wl.pending()

    report = dump_beside(lambda: [wl.spawn(wl.timeout(60, child()), f"p{n}") for n in range(50)])
    (children,) = (line for line in report.splitlines() if " inside " in line)
    assert children.startswith("50 tasks (")
    assert children.endswith("inside p0, p1, p2, ...")


def test_a_futures_own_attributes_do_not_change_its_name():
    class Download(Gate):
        completion = future = None

    report = dump_beside(lambda: wl.spawn(Download(), "fetch"))
    assert entry(report, "fetch")[0].startswith("fetch: waiting on Download")


def test_busy_threads_that_are_alike_are_one_entry_and_idle_ones_are_left_out():
    def legacy_call():
        all_in.wait(30)
        released.wait(30)

    async def main():
        with concurrent.futures.ThreadPoolExecutor(thread_name_prefix="idler") as pool:
            pool.submit(int).result()
            calls = [wl.spawn_blocking(legacy_call) for _ in range(3)]
            all_in.wait(30)
            while "all_in" in (report := wl.dump().partition(" at work\n")[2]):
                pass
            released.set()
            await wl.join(*calls)
            while re.search("^(Thread |. threads .)(idler|asyncio_)", wl.dump(), re.M):
                pass
            return report

    all_in, released = threading.Barrier(4), threading.Event()
    assert re.search(
        r"^3 threads \(asyncio_.*\):\n  \.\.\. \d+ frames in threading, wakeloop\n",
        wl.run(main()),
        re.M,
    )


def test_a_callback_that_holds_the_loop_is_shown_as_its_thread():
    def callback():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            reports.append(pool.submit(wl.dump).result())

    reports = []
    dump_beside(lambda: asyncio.get_running_loop().call_soon(callback))
    assert functions(entry(reports[0].replace(":\n", ": \n"), "Thread MainThread"))[0] == "callback"


def memory_of_a_dump(start):
    """The bytes that it leaves, and its peak."""

    async def main():
        _kept = start()
        await settle()
        tracemalloc.start()
        try:
            wl.dump()
            gc.collect()
            return tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    dump_beside(lambda: wl.spawn(asyncio.sleep(60)))  # Source files are cached once.
    return wl.run(main())


def test_it_leaves_no_memory_and_its_peak_is_not_that_of_the_frames():
    async def nested(depth):
        await (nested(depth - 1) if depth else asyncio.sleep(60))

    left, peak = memory_of_a_dump(lambda: [wl.spawn(nested(40)) for _ in range(5000)])
    assert left < 5000 * 500 and peak < 5000 * 2000


def test_many_waiters_on_one_large_gather_take_linear_memory():
    async def wait(future):
        await future

    def start():
        gathered = asyncio.gather(*(asyncio.sleep(60) for _ in range(1500)), return_exceptions=True)
        return [wl.spawn(wait(gathered)) for _ in range(1500)]

    assert memory_of_a_dump(start)[1] < 3000 * 2000


def test_an_owned_task_names_its_owner():
    async def grouped():
        async with wl.TaskGroup() as group:
            group.spawn(wl.pending(), name="member")

    report = dump_beside(lambda: wl.spawn(grouped(), "owner"))
    assert "inside owner" in entry(report, "member")[0]


def test_a_task_is_never_awaited_by_itself():
    class Traced(asyncio.Task):
        def ended(self, _):
            pass

    def start():
        task = Traced(asyncio.sleep(60), name="healthy")
        task.add_done_callback(task.ended)
        return task

    assert "awaited by" not in entry(dump_beside(start), "healthy")[0]


def test_a_running_task_can_be_dumped_however_often_its_line_has_run():
    output = run_script("""
        import functools, wakeloop as wl

        async def main():
            look = functools.partial(wl.dump)
            for _ in range(300):
                text = look()
            print("running" in text)

        wl.run(main())
    """)
    assert output == "True\n"


def test_a_loop_that_is_still_being_made_is_left_out():
    reports = []

    class Interrupted(wl.EventLoop):
        def _make_self_pipe(self):  # A system call, at which another thread may run.
            reports.append(wl.dump())
            super()._make_self_pipe()

    Interrupted().close()
    assert reports[0].startswith("No wakeloop executor has a task.")


@needs_fork
def test_a_child_forked_inside_a_task_shows_only_its_own_executor():
    output = run_script("""
        import multiprocessing, wakeloop as wl

        async def own():
            print(wl.dump().count("An executor with"), flush=True)

        async def main():
            child = multiprocessing.get_context("fork").Process(target=lambda: wl.run(own()))
            child.start()
            child.join()

        wl.run(main())
    """)
    assert output == "1\n"


def test_a_files_name_may_be_a_subclass_of_str():
    class Path(str):
        pass

    plugin = {"wl": wl}
    exec(compile("async def nap(): await wl.sleep(60)", Path("plugin.py"), "exec"), plugin)
    assert 'File "plugin.py"' in dump_beside(lambda: wl.spawn(plugin["nap"]()))


@pytest.mark.parametrize("wait", [wl.pending, lambda: asyncio.sleep(60)])
def test_an_entry_says_how_long_its_tasks_have_waited(wait):
    async def stuck():
        await wl.sleep(0.2)  # An earlier wait does not count.
        await wait()

    async def main():
        start, _older = wl.now(), wl.spawn(stuck(), "older")
        await wl.sleep(0.1)
        _newer = wl.spawn(stuck(), "newer")
        await wl.sleep(0.25)
        await settle()
        return wl.dump(), wl.now() - start

    report, seconds = wl.run(main())
    found = re.search(r"\(older, newer\): .* for ([\d.]+) (.?s) to ([\d.]+) (.?s)\n", report)
    scale = {"s": 1, "ms": 1e-3, "\N{MICRO SIGN}s": 1e-6}
    least, most = (float(found[group]) * scale[found[group + 1]] for group in (1, 3))
    assert least < most <= seconds - 0.18


@pytest.mark.parametrize("workers", [0, 1])
def test_a_task_that_failed_unheard_is_shown_without_its_message_until_it_is_heard(workers):
    async def refresh(token):
        raise KeyError(token)

    async def main():
        tasks = [wl.spawn(refresh("hunter" + "2"), "refresher") for _ in range(2)]
        while not re.search(r"(?m)^2 tasks .*: failed", unheard := wl.dump()):
            await wl.sleep(0.001)
        assert [type(task.exception()) for task in tasks] == [KeyError, KeyError]
        return unheard, wl.dump()

    unheard, heard = wl.run(main(), workers=workers)
    lines = entry(unheard, "2 tasks (refresher, refresher)")
    assert lines[0].endswith("failed with KeyError, which nobody has retrieved")
    assert lines[-1] == "    raise KeyError(token)"
    assert "hunter2" not in unheard and "failed with" not in heard


def test_connections_are_counted_by_peer_with_our_own_streams_among_them():
    async def main():
        with await wl.net.TcpListener.bind("127.0.0.1", 0) as listener:
            address = listener.local_address
            streams = [await wl.net.TcpStream.connect(*address) for _ in range(4)]
            writers = [(await asyncio.open_connection(*address))[1] for _ in range(3)]
            streams += [(await listener.accept())[0] for _ in range(2)]
            report = wl.dump()
            for connection in (*streams, *writers):
                connection.close()
        await settle()
        assert f"9 connections:\n  7 with 127.0.0.1:{address[1]}\n  2 with 127.0.0.1\n" in report
        assert wl.metrics().connections == 0

    wl.run(main())


def test_looking_calls_no_repr_of_a_socket():
    class Client(wl.net.TcpStream):
        def __repr__(self):
            calls.append(self)
            return "a secret"

    async def main():
        near, far = socket.socketpair()
        with Client(near) as stream, far, wl.trace.record() as recording:
            read = wl.spawn(stream.read_until(b"secret"), "reader")
            await settle()
            report = wl.dump()
            far.send(b"secret")
            await read
        assert entry(report, "reader")[0].startswith("reader: waiting on Client.read_until()")
        assert "secret" not in str(recording)

    calls = []
    wl.run(main(), debug=False)
    assert calls == []


@needs_descriptor_list
def test_descriptors_are_counted_even_when_none_is_left():
    def counted():
        line = re.search(r"(\d+) descriptors are open, of (\d+)\.", wl.dump())
        return int(line[1]), int(line[2])

    held = []
    with descriptor_limit(250):
        before, limit = counted()
        held += [os.open(os.devnull, os.O_RDONLY) for _ in range(7)]
        more, _ = counted()
        with pytest.raises(OSError):
            while True:
                held.append(os.dup(held[0]))
        full, _ = counted()
    for descriptor in held:
        os.close(descriptor)
    assert (more - before, full, limit) == (7, 250, 250)


def test_a_blocking_call_inside_a_greenlet_is_shown():
    greenlet = pytest.importorskip("greenlet")

    def legacy_call():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return pool.submit(wl.dump).result()

    async def main():
        asyncio.current_task().set_name("handler")
        return greenlet.greenlet(legacy_call).switch()

    assert functions(entry(wl.run(main()), "handler"))[0] == "legacy_call"

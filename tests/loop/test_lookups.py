"""Name look-ups. None of these asks a name server."""

import asyncio
import concurrent.futures
import contextlib
import gc
import socket
import sys
import threading

import pytest
from lacks import needs_thread_count
from sockets import HOST, turns
from support import PATIENCE, ROOT, run_script

import wakeloop as wl
from wakeloop.loop.lookup import pause_lookups, resume_lookups

NUMERIC = socket.AI_NUMERICHOST


@contextlib.contextmanager
def resolver_paused():
    pause_lookups()
    try:
        yield
    finally:
        resume_lookups()


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("host", "port", "options"),
    [
        (HOST, 80, {}),
        (b"localhost", "80", {"family": socket.AF_INET, "flags": socket.AI_CANONNAME}),
        ("::1%1", b"443", {"type": socket.SOCK_DGRAM, "flags": NUMERIC}),
        ("\N{FULLWIDTH DIGIT ONE}27.0.0.1", None, {"flags": NUMERIC}),
        (None, 0, {"flags": socket.AI_PASSIVE, "proto": socket.IPPROTO_TCP}),
        (None, None, {}),
        ("a name", 80, {"flags": NUMERIC}),
        ("a..name", 80, {"flags": NUMERIC}),
        (".name", 80, {"flags": NUMERIC}),
        ("", 80, {"flags": NUMERIC}),
        (HOST, 80, {"type": 1.0}),
        ("x" * 64, 80, {"flags": NUMERIC}),
        (HOST, "no such service", {}),
        (HOST, 1 << 70, {}),
        (HOST, 1.5, {}),
        (7, 80, {}),
        (HOST, 80, {"family": 12345}),
        (HOST, 80, {"family": None}),
        (HOST, 80, {"flags": 1 << 40}),
    ],
)
async def test_results_and_errors_are_the_socket_modules(our_loop, host, port, options, debug):
    our_loop.set_debug(debug)
    try:
        expected = socket.getaddrinfo(host, port, **options)
    except Exception as error:
        expected = error
    asking = our_loop.getaddrinfo(host, port, **options)
    (found,) = await asyncio.gather(asking, return_exceptions=True)
    assert repr(found) == repr(expected)


async def test_many_tasks_of_both_kinds_each_get_their_own_answer(our_loop):
    asking = [our_loop.getaddrinfo(HOST, port) for port in range(200)]
    tasks = [(asyncio.Task, our_loop.create_task)[n % 2](each) for n, each in enumerate(asking)]
    assert [found[0][4][1] for found in await asyncio.gather(*tasks)] == list(range(200))


@pytest.mark.parametrize("way", ["plain", "debug", "patched"])
async def test_no_lookup_waits_behind_the_default_pool(our_loop, monkeypatch, way):
    our_loop.set_debug(way == "debug")
    real, asked, go_on = socket.getaddrinfo, [], threading.Event()
    if way == "patched":
        monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: asked.append(a) or real(*a, **k))
    jobs = [our_loop.run_in_executor(None, go_on.wait, PATIENCE) for _ in range(40)]
    assert await our_loop.getaddrinfo("localhost", 80)
    assert bool(asked) == (way == "patched")
    flags = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV
    assert await our_loop.getnameinfo((HOST, 80), flags) == (HOST, "80")
    (await wl.net.TcpListener.bind("localhost", 0)).close()
    go_on.set()
    assert all(await asyncio.gather(*jobs))


async def test_an_executor_that_the_program_sets_gets_the_lookups(loop):
    class Counting(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call):
            calls.append(call)
            return super().submit(*call)

    calls = []
    loop.set_default_executor(Counting())
    await loop.getaddrinfo(HOST, 80)
    await loop.getnameinfo((HOST, 80), socket.NI_NUMERICHOST)
    assert len(calls) == 2


def test_a_worker_can_look_up_a_name(run_in_parallel):
    async def main():
        with await wl.net.TcpListener.bind("localhost", 0) as listener:
            return listener.local_address[0]

    assert run_in_parallel(main()) in (HOST, "::1")


@pytest.mark.parametrize("start", [asyncio.Task, asyncio.create_task])
async def test_a_cancelled_lookup_ends_at_once_and_reports_nothing(our_loop, start):
    our_loop.set_debug(False)
    with resolver_paused():
        task = start(our_loop.getaddrinfo("a name", 80, flags=NUMERIC))
        await turns()
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()
    assert await our_loop.getaddrinfo(HOST, 80)
    gc.collect()


@pytest.mark.parametrize("api", ["asyncio", "net"])
async def test_nor_does_a_replaced_function_that_fails_afterwards(our_loop, monkeypatch, api):
    def fail_slowly(*_, flags=0):
        if not flags:
            our_loop.call_soon_threadsafe(task.cancel)
            go_on.wait(PATIENCE)
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    go_on = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", fail_slowly)
    look_up = wl.net.TcpListener.bind if api == "net" else our_loop.getaddrinfo
    task = wl.spawn(look_up("localhost", 0))
    await asyncio.wait([task])
    go_on.set()
    await our_loop.shutdown_default_executor()
    assert task.cancelled()


@pytest.mark.parametrize("api", ["asyncio", "net"])
def test_a_virtual_clock_stands_still_for_a_lookup_until_its_answer_has_come(api):
    async def look_up():
        if api == "net":
            (await wl.net.TcpListener.bind("localhost", 0)).close()
        else:
            await asyncio.get_running_loop().getaddrinfo(HOST, 80)

    async def main():
        async with asyncio.timeout(60):
            await look_up()
        neglected = wl.into_future(look_up())
        neglected.poll(wl.Context(wl.Waker.noop()))
        await wl.sleep(3600)
        neglected.close()
        return wl.now()

    assert wl.run(main(), clock="virtual", debug=False) == 3600


def test_the_audit_event_is_the_socket_modules():
    output = run_script("""
        import socket, sys, wakeloop

        sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and print(args))
        socket.getaddrinfo("127.0.0.1", 80, type=socket.SOCK_STREAM)
        loop = wakeloop.new_event_loop()
        loop.run_until_complete(loop.getaddrinfo("127.0.0.1", 80, type=socket.SOCK_STREAM))
        loop.close()
    """)
    assert output == "('127.0.0.1', 80, 0, 1, 0)\n" * 2


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@needs_thread_count
def test_a_fork_finds_no_thread_and_both_sides_finish_a_stopped_loops_lookups():
    output = run_script("""
        import asyncio, os, wakeloop
        from wakeloop.loop.lookup import pause_lookups, resume_lookups

        loop = wakeloop.new_event_loop()
        loop.set_debug(False)
        loop.run_until_complete(loop.getaddrinfo("127.0.0.1", 80))
        os.register_at_fork(after_in_parent=resume_lookups)
        pause_lookups()
        print(len(os.listdir("/proc/self/task")), flush=True)
        task = loop.create_task(loop.getaddrinfo("127.0.0.1", 81))
        loop.run_until_complete(asyncio.sleep(0))
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        print(loop.run_until_complete(task)[0][4][1], flush=True)
        loop.close()
    """)
    assert output.split() == ["1", "81", "81"]


@pytest.mark.skipif(sys.platform != "linux", reason="it sets glibc's default stack size")
def test_a_lookup_fails_if_no_thread_can_start():
    output = run_script(f"""
        import sys, wakeloop
        sys.path.append({str(ROOT / "tests/helpers")!r})
        from thread_limit import allow_no_c_thread

        allow_no_c_thread()
        try:
            wakeloop.run(wakeloop.net.TcpListener.bind("localhost", 0))
        except OSError as error:
            print(error.errno > 0)
    """)
    assert output == "True\n"

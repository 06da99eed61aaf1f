"""The loop beside finalizers, threads, greenlets and sandboxes."""

import asyncio
import gc
import platform
import selectors
import socket
import struct
import sys
import weakref

import pytest
from lacks import needs_descriptor_list, needs_fork, needs_seccomp, needs_selectors_reactor
from support import run_script

import wakeloop as wl


@needs_descriptor_list
def test_a_finalizer_may_run_its_loop_on_a_thread_and_the_loop_is_closed_later():
    output = run_script("""
        import asyncio, gc, os, threading, warnings, wakeloop

        warnings.simplefilter("ignore", ResourceWarning)
        started, collected, threads = threading.Event(), threading.Event(), []

        class Client:
            def __init__(self):
                self.cycle, self.loop = self, wakeloop.new_event_loop()

            async def clean_up(self):
                started.set()
                collected.wait()
                await asyncio.sleep(0.001)
                print("cleaned up")

            def run(self):
                try:
                    self.loop.run_until_complete(self.clean_up())
                except RuntimeError:  # Without the GIL, the loop may be finalized first.
                    print("closed under it" if started.is_set() else "cleaned up")
                    started.set()

            def __del__(self):
                threads.append(threading.Thread(target=self.run))
                threads[0].start()
                started.wait()

        gc.collect()
        before = os.listdir("/dev/fd")
        Client()
        gc.collect()
        collected.set()
        threads.pop().join()
        gc.collect()
        print(os.listdir("/dev/fd") == before)
    """)
    assert output == "cleaned up\nTrue\n"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_closed_loop_is_freed_without_the_collector(workers):
    async def main():
        await wl.spawn(wl.sleep(0))
        return weakref.ref(asyncio.get_running_loop())

    gc.disable()
    try:
        assert wl.run(main(), workers=workers)() is None
    finally:
        gc.enable()


def test_a_future_still_knows_its_closed_loop():
    loop = wl.new_event_loop()
    future = loop.create_future()
    loop.close()
    del loop
    assert future.get_loop().is_closed()


def test_a_yielding_task_lets_other_threads_have_the_gil():
    output = run_script("""
        import asyncio, sys, time, wakeloop

        async def main():
            sys.setswitchinterval(1000)
            job = asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.01)
            while not job.done():
                await asyncio.sleep(0)
            print("done")

        wakeloop.run(main())
    """)
    assert output == "done\n"


ECHO = """
    async def main():
        async def greet(reader, writer):
            writer.write(writer.get_extra_info("socket").family.name.encode())
            writer.close()

        async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            print(await reader.read())
            writer.close()

    wakeloop.run(main())
"""


def test_the_loop_works_after_gevent_has_patched_everything():
    pytest.importorskip("gevent")
    start = "\n    import gevent.monkey; gevent.monkey.patch_all()\n    import asyncio, wakeloop"
    assert run_script(start + ECHO) == "b'AF_INET'\n"


def test_the_loop_works_after_the_socket_type_is_replaced():
    start = "\n    import asyncio, socket; socket.SocketType = object\n    import wakeloop"
    assert run_script(start + ECHO) == "b'AF_INET'\n"


def test_greenback_can_give_a_task_a_portal():
    pytest.importorskip("greenback")
    output = run_script("""
        import asyncio, greenback, wakeloop

        async def main():
            await greenback.ensure_portal()
            print(*map(greenback.await_, [asyncio.sleep(0.001, 1), wakeloop.sleep(0.001)]))

        wakeloop.run(main())
    """)
    assert output == "1 None\n"


def test_a_waker_may_switch_to_a_greenlet_that_ends_another_wait():
    pytest.importorskip("greenlet")
    output = run_script("""
        import greenlet, wakeloop as wl

        def close_the_rest(depth=200):
            if depth:  # Through C, to write over the stack that the waker was called on.
                return list(map(close_the_rest, [depth - 1]))
            for read in reads[1:]:
                read.close()

        async def main():
            near, far = wl.net.UnixStream.pair()
            with near, far:
                woken = wl.Event()
                waker = wl.Waker.from_fn(lambda: (other.switch(), woken.set()))
                reads.extend(near.read(1) for _ in range(3))
                for read in reads:
                    assert read.poll(wl.Context(waker)) is wl.PENDING
                await far.write_all(b"x")
                await woken.wait()
                print(await reads[0])

        def wait_and_close():
            greenlet.getcurrent().parent.switch()
            close_the_rest()

        reads, other = [], greenlet.greenlet(wait_and_close)
        other.switch()
        wl.run(main())
    """)
    assert output == "b'x'\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")
@needs_seccomp
@pytest.mark.parametrize("error", ["EACCES", "EINVAL", "EPERM", "ENOSYS"])
def test_the_loop_sleeps_where_seccomp_refuses_epoll_pwait2(error):
    if platform.machine() not in ("x86_64", "aarch64"):
        pytest.skip("the call's number is not known here")
    output = run_script(f"""
        import asyncio, ctypes, errno, struct, wakeloop

        LOAD_NUMBER, JUMP_IF_EQUAL, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
        EPOLL_PWAIT2, NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 441, 38, 22, 2
        rules = [
            (LOAD_NUMBER, 0, 0, 0),
            (JUMP_IF_EQUAL, 0, 1, EPOLL_PWAIT2),
            (RETURN, 0, 0, FAIL | errno.{error}),
            (RETURN, 0, 0, ALLOW),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *r) for r in rules))
        libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
        libc.prctl(NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0))
        libc.prctl(SET_SECCOMP, word(FILTER), struct.pack("HP", 4, ctypes.addressof(code)))
        libc.syscall(EPOLL_PWAIT2, -1, None, 1, None, None, 0)
        print(errno.errorcode[ctypes.get_errno()], wakeloop.run(asyncio.sleep(0.01, "slept")))
    """)
    assert output == f"{error} slept\n"


@needs_selectors_reactor
def test_a_selector_that_reports_each_direction_apart_loses_no_event(monkeypatch):
    class LikeKqueue(selectors.DefaultSelector):
        """As on Python 3.11, with room for one event for each descriptor. The rest come next."""

        left_out = ()

        def select(self, timeout=None):
            ready = super().select(timeout)
            ready = [(key, events & bit) for key, events in ready for bit in (1, 2) if events & bit]
            ready.sort(key=lambda event: event not in self.left_out)
            room = len(self.get_map())
            self.left_out = ready[room:]
            return ready[:room]

    async def main():
        loop, seen = asyncio.get_running_loop(), set()
        for near, far in pairs:
            far.send(b"x")
            loop.add_reader(near, seen.add, (near, "read"))
            loop.add_writer(near, seen.add, (near, "write"))
            seen.clear()
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            assert {(near, "read"), (near, "write")} <= seen
            counts.append(len(seen))

    monkeypatch.setenv("WAKELOOP_REACTOR", "selectors")
    monkeypatch.setattr(selectors, "DefaultSelector", LikeKqueue)
    pairs, counts = [socket.socketpair() for _ in range(20)], []
    try:
        wl.run(main())
    finally:
        for near, far in pairs:
            near.close()
            far.close()
    assert counts == list(range(2, 42, 2))


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF headers")
def test_no_module_reserves_much_for_every_thread():
    modules = [m for name, m in sys.modules.items() if name.startswith("wakeloop.")]
    sizes = [thread_local_size(m.__file__) for m in modules if m.__file__.endswith(".so")]
    assert 0 < max(sizes) < 1024


def thread_local_size(path):
    PT_TLS = 7
    with open(path, "rb") as file:
        start = file.read(4096)
    offset, size, count = struct.unpack_from("Q14xHH", start, 32)
    headers = [struct.unpack_from("I36xQ", start, offset + size * n) for n in range(count)]
    return sum(length for kind, length in headers if kind == PT_TLS)


@needs_fork
def test_a_forked_child_closes_its_parents_selectors_before_it_opens_anything():
    output = run_script("""
        import asyncio, os, selectors, wakeloop as wl

        class LikeKqueue(selectors.DefaultSelector):
            def close(self):
                print("closed in the", "parent" if os.getpid() == parent else "child", flush=True)
                super().close()

        async def main():
            if not os.fork():
                os._exit(0)
            os.wait()

        parent, selectors.DefaultSelector = os.getpid(), LikeKqueue
        os.environ["WAKELOOP_REACTOR"] = "selectors"
        wl.run(main())
    """)
    assert output == "closed in the child\nclosed in the parent\n"


def test_a_loop_whose_poller_cannot_be_made_is_freed_quietly(monkeypatch):
    monkeypatch.setenv("WAKELOOP_REACTOR", "kqueue")
    monkeypatch.setattr(sys, "unraisablehook", (reports := []).append)
    with pytest.raises(ValueError, match="WAKELOOP_REACTOR"):
        wl.new_event_loop()
    assert reports == []

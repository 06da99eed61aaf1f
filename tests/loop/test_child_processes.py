import asyncio
import errno
import gc
import os
import signal
import subprocess
import sys
import threading

import pytest
from lacks import needs_descriptor_list, needs_shell
from sockets import turns
from support import KILLED, PYTHON_CODE, run_script

import wakeloop as wl
from wakeloop.loop.system.children import launching

PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
SLEEPER = (*PYTHON_CODE, "import time; time.sleep(100)")


@pytest.fixture(params=["pidfd", "thread"])
def watcher(request, monkeypatch):
    def refuse(pid):
        raise OSError(errno.ENOSYS, "no pidfd")

    if request.param == "thread":
        monkeypatch.setattr("wakeloop.loop.child_process.open_pidfd", refuse)
    elif sys.platform != "linux":
        pytest.skip("only Linux has a pidfd")
    return request.param


@pytest.fixture
def children(monkeypatch):
    """Each `Popen` that is made."""

    class Listed(launching.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            made.append(self)

    made = []
    monkeypatch.setattr(launching, "Popen", Listed)
    return made


def is_closed(pipe):
    return pipe.closed if hasattr(pipe, "closed") else pipe.handle is None


def open_descriptors():
    gc.collect()
    return len(os.listdir("/dev/fd"))


async def test_a_protocol_hears_of_each_event_once_and_in_order(loop):
    class Recorder(asyncio.SubprocessProtocol):
        def connection_made(self, transport):
            calls.append("made")

        def pipe_data_received(self, fd, data):
            calls.append((fd, data))

        def pipe_connection_lost(self, fd, error):
            calls.append((fd, error))

        def process_exited(self):
            calls.append("exited")

        def connection_lost(self, error):
            calls.append("lost")
            lost.set_result(None)

    calls, lost = [], loop.create_future()
    code = "import os; os.write(1, b'out'); os.write(2, b'error'); os._exit(3)"
    transport, _ = await loop.subprocess_exec(Recorder, *PYTHON_CODE, code)
    assert calls[0] == "made"
    await lost
    between = [(0, None), (1, b"out"), (1, None), (2, b"error"), (2, None), "exited"]
    assert sorted(calls[1:-1], key=repr) == sorted(between, key=repr)
    assert (calls[-1], transport.get_returncode()) == ("lost", 3)
    with pytest.raises(ProcessLookupError):
        transport.kill()
    transport.close()


async def test_a_shell_runs_a_command_line(loop):
    child = await asyncio.create_subprocess_shell("echo one&& exit 3", stdout=subprocess.PIPE)
    assert ((await child.communicate())[0].strip(), child.returncode) == (b"one", 3)


@needs_descriptor_list
async def test_a_child_needs_a_thread_only_without_a_pidfd_and_leaves_nothing(our_loop, watcher):
    descriptors, threads = open_descriptors(), set(threading.enumerate())
    child = await asyncio.create_subprocess_exec("cat", **PIPES)
    assert len(set(threading.enumerate()) - threads) == (watcher == "thread")
    child.terminate()
    assert await child.communicate() == (b"", b"")
    assert child.returncode == -signal.SIGTERM
    await turns()
    assert open_descriptors() == descriptors


@needs_shell
async def test_wait_ends_though_a_grandchild_holds_the_pipe(our_loop, watcher):
    reader, writer = os.pipe()
    script = "exec 3<&0; cat <&3 & exit 4"
    child = await asyncio.create_subprocess_shell(script, stdin=reader, stdout=subprocess.PIPE)
    assert await child.wait() == 4
    os.write(writer, b"later")
    os.close(writer)
    os.close(reader)
    assert await child.stdout.read() == b"later"
    await turns()


@pytest.mark.parametrize("steps", range(1, 9))
def test_a_runner_that_ends_while_a_child_starts_kills_it(watcher, children, steps):
    async def use_child():
        child = await asyncio.create_subprocess_exec(*SLEEPER, **PIPES)
        try:
            await child.wait()
        finally:
            child.kill()
            child.stdin.close()
            await child.communicate()

    async def main():
        asyncio.create_task(use_child())
        await turns(steps - 1)

    with asyncio.Runner(loop_factory=wl.new_event_loop) as runner:
        runner.run(main())
    (child,) = children
    assert child.wait(30) == KILLED
    assert all(map(is_closed, [child.stdin, child.stdout, child.stderr]))


async def test_a_pipe_that_cannot_be_connected_kills_the_child(our_loop, children):
    async def fail(*_):
        raise KeyError

    our_loop.connect_read_pipe = fail
    with pytest.raises(KeyError):
        await asyncio.create_subprocess_exec(*SLEEPER, **PIPES)
    assert children[0].returncode == KILLED and is_closed(children[0].stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="a thread would reap it first")
async def test_a_child_that_was_reaped_elsewhere_is_no_success(our_loop, caplog):
    child = await asyncio.create_subprocess_exec(*SLEEPER)
    child.kill()
    os.waitpid(child.pid, 0)
    assert await child.wait() == 255
    assert "reaped elsewhere" in caplog.text


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="a policy no longer has a watcher")
def test_a_child_starts_under_a_policy_that_has_no_watcher():
    output = run_script("""
        import asyncio, wakeloop

        async def main():
            print(await (await asyncio.create_subprocess_shell("exit 0")).wait())

        asyncio.set_event_loop_policy(asyncio.events.BaseDefaultEventLoopPolicy())
        wakeloop.run(main())
    """)
    assert output == "0\n"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="asyncio kills such a child from 3.12")
@pytest.mark.parametrize("runtime", ["asyncio", "wakeloop"])
def test_a_child_outlives_its_loop(runtime):
    program = f"""
        import asyncio, gc, os, sys, {runtime}

        async def main():
            code = "import sys; sys.stdin.read(); print('alive')"
            await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdin=until_we_exit)

        until_we_exit, _ = os.pipe()
        {runtime}.run(main())
        gc.collect()
    """
    assert run_script(program) == "alive\n"

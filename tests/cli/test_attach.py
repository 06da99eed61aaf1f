"""`ps`, `trace --pid` and the dump signal, on processes that the tests start."""

import json
import os
import signal
import stat
import sys

import pytest

needs_remote_exec = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs sys.remote_exec")

SERVICE = """
    import asyncio, functools, os, sys, time, wakeloop as wl

    async def leaked(password):
        await asyncio.Event().wait()

    def poll(password, cx):
        poll.waker = cx.waker
        return wl.PENDING

    async def slow_handler():
        time.sleep(0.15)

    async def main():
        password = "hunter" + "2"
        kept = [asyncio.create_task(leaked(password)) for _ in range(2000)]
        wl.spawn(wl.poll_fn(functools.partial(poll, password)), "\\x1b[2J")
        await asyncio.create_task(slow_handler())
        asyncio.get_running_loop().add_reader(0, done.set)
        print("ready", flush=True)
        while not done.is_set():
            await asyncio.sleep(0.02)

    done = wl.Event()
    wl.run(main(), debug=False)
"""


@pytest.fixture
def start(shell):
    (shell.folder / "temporary").mkdir()
    shell.variables["TMPDIR"] = str(shell.folder / "temporary")

    def start(source):
        shell.write("service.py", source)
        process = shell.start("service.py")
        assert process.stdout.readline() == "ready\n"
        return process

    return start


def check_report(text):
    assert "2,000 tasks (" in text and "waiting on Event" in text
    assert "ms in slow_handler, at " in text
    assert "hunter2" not in text and "\x1b" not in text and len(text.splitlines()) < 50


@needs_remote_exec
def test_ps_shows_a_leak_and_a_stall_and_no_data_and_leaves_nothing(shell, start):
    service = start(SERVICE)
    status, text, errors = shell.wakeloop("ps", str(service.pid))
    assert (status, errors) == (0, "")
    check_report(text)
    (executor,) = json.loads(shell.wakeloop("ps", "--json", str(service.pid))[1])["executors"]
    assert executor["metrics"]["tasks_alive"] == 2002
    assert "slow_handler" in [stall["coroutine"] for stall in executor["stalls"]]
    assert shell.finish(service) == (0, "", "")
    assert os.listdir(shell.folder / "temporary") == []


@needs_remote_exec
def test_a_running_process_is_traced_to_a_file_or_to_stderr(shell, start):
    service = start(SERVICE)
    options = ["trace", "--pid", str(service.pid), "--seconds=0.3"]
    assert "by a timer" in shell.wakeloop(*options)[2]
    assert shell.wakeloop(*options, "-o", "live.json")[0] == 0
    assert json.loads((shell.folder / "live.json").read_text())["traceEvents"]
    assert shell.finish(service) == (0, "", "")


@needs_remote_exec
def test_a_recording_ends_by_itself_if_the_command_is_killed(shell, start):
    service = start("""
        import wakeloop as wl

        async def main():
            print("ready", flush=True)
            for wanted in (True, False):
                # An awaiter takes the place of a bare yield only while a tracer watches.
                while ("Awaiter" in type(wl.yield_now().__await__()).__name__) != wanted:
                    await wl.sleep(0.01)
                print(wanted, flush=True)

        wl.run(main(), debug=False)
    """)
    command = shell.start("-m", "wakeloop", "trace", "--pid", str(service.pid), "--seconds=1")
    assert service.stdout.readline() == "True\n"
    command.kill()
    assert shell.finish(service) == (0, "False\n", "")


@needs_remote_exec
def test_a_blocked_process_is_one_line_and_later_finds_an_empty_private_request(shell, start):
    service = start("import os, wakeloop; print('ready', flush=True); os.read(0, 1); print('on')")
    status, _, errors = shell.wakeloop("ps", str(service.pid))
    assert status == 1 and "is blocked" in errors and errors.count("\n") == 1
    (folder,) = (shell.folder / "temporary").iterdir()
    assert {file.stat().st_size for file in folder.iterdir()} == {0}
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {
        0o700,
        0o600,
    }
    assert shell.finish(service) == (0, "on\n", "")


@needs_remote_exec
def test_a_process_that_is_not_ours_or_is_gone_is_one_line(shell, start):
    service = start("""
        import select, sys
        print("ready", flush=True)
        while not select.select([0], [], [], 0.02)[0]:
            pass
        print("wakeloop" in sys.modules)
    """)
    prefix = f"wakeloop ps: process {service.pid}"
    assert shell.wakeloop("ps", str(service.pid)) == (
        1,
        "",
        f"{prefix} has not imported wakeloop\n",
    )
    assert shell.finish(service) == (0, "False\n", "")
    assert shell.wakeloop("ps", str(service.pid)) == (1, "", f"{prefix} is not running\n")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="has sys.remote_exec")
def test_an_older_python_is_pointed_to_the_signal(shell):
    status, _, errors = shell.wakeloop("ps", str(os.getpid()))
    assert status == 1 and "WAKELOOP_DUMP_SIGNAL" in errors


@pytest.mark.parametrize(
    "words", [["--pid=1", "app.py"], ["--seconds=1", "app.py"], ["--pid=1", "--seconds=nan"]]
)
def test_options_that_do_not_go_together_are_refused(shell, words):
    status, _, errors = shell.wakeloop("trace", *words)
    assert status == 2 and "--" in errors and errors.count("\n") == 1


def test_the_dump_signal_prints_the_same_as_ps(shell, start):
    shell.variables["WAKELOOP_DUMP_SIGNAL"] = "USR2"
    service = start(SERVICE)
    service.send_signal(signal.SIGUSR2)
    first = service.stderr.readline()
    assert first == f"Process {service.pid} has 1 wakeloop executor.\n"
    service.stdin.close()
    check_report(service.stderr.read())
    assert service.wait() == 0


def test_a_dump_signal_that_does_not_exist_is_named(shell):
    shell.variables["WAKELOOP_DUMP_SIGNAL"] = "USR3"
    assert "WAKELOOP_DUMP_SIGNAL is 'USR3'" in shell.python("-c", "import wakeloop")[2]

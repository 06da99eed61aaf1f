"""`ps`, `trace --pid` and the dump signal, on processes that the tests start."""

import errno
import json
import os
import re
import signal
import socket
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lacks import needs, needs_a_way_to_ring, needs_debugger, needs_fork, needs_signals
from peeks import HAS_GIL

from wakeloop.attach.protocol import PATHS
from wakeloop.cli import asking, attach
from wakeloop.system import processes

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
        done = wl.spawn_blocking(sys.stdin.read)
        print("ready", os.getpid(), flush=True)
        while not done.done():
            await asyncio.sleep(0.02)

    wl.run(main(), debug=False)
"""


needs_proc = needs(processes.HAS_PROC, "/proc")


def once_ready(process):
    """In a Windows venv, `process` is a launcher, and the Python that it starts has another id."""
    word, pid = process.stdout.readline().split()
    assert word == "ready"
    process.own_pid = int(pid)
    return process


@pytest.fixture
def start(shell):
    def start(source):
        shell.write("service.py", source)
        process = shell.start("service.py")
        return once_ready(process)

    return start


def check_report(text):
    assert "2,000 tasks (" in text and "waiting on Event" in text
    assert "ms in slow_handler, on an unknown line; the step ended at the end of" in text
    assert "hunter2" not in text and "\x1b" not in text and len(text.splitlines()) < 50


def without_the_hint_on_workers(errors):
    return errors if processes.HAS_PROC else errors.removeprefix(f"{attach.NO_WORKERS}\n")


def ps(shell, service):
    status, text, errors = shell.wakeloop("ps", str(service.own_pid))
    assert (status, without_the_hint_on_workers(errors)) == (0, "")
    return text


@needs_a_way_to_ring
def test_ps_shows_a_leak_and_a_stall_and_no_data_and_leaves_nothing(shell, start):
    service = start(SERVICE)
    shell.variables["TMPDIR"] = "/no/such/folder"
    check_report(ps(shell, service))
    (executor,) = json.loads(shell.wakeloop("ps", "--json", str(service.own_pid))[1])["executors"]
    assert executor["metrics"]["tasks_alive"] == 2003
    assert (
        0.15
        <= executor["metrics"]["recent_lag"]["max"]
        == executor["metrics"]["lag"]["max"]
        != 0.256
    )
    assert "slow_handler" in [stall["coroutine"] for stall in executor["stalls"]]
    assert shell.finish(service) == (0, "", "")
    assert not any(os.path.lexists(f"{path}{service.own_pid}") for path in PATHS)


@needs_a_way_to_ring
def test_a_running_process_is_traced_to_a_file_or_to_stderr(shell, start):
    service = start(SERVICE)
    options = ["trace", "--pid", str(service.own_pid), "--seconds=0.3"]
    summary = shell.wakeloop(*options)[2].splitlines()
    assert summary[1] == "Longest polls:" and "2,003 tasks" in summary[-1] and len(summary) < 10
    assert shell.wakeloop(*options, "-o", "live.txt")[0] == 0
    assert "by a timer" in (shell.folder / "live.txt").read_text("utf-8")
    assert shell.wakeloop(*options, "-o", "live.json")[0] == 0
    assert json.loads((shell.folder / "live.json").read_text())["traceEvents"]
    assert shell.finish(service) == (0, "", "")


@needs_a_way_to_ring
def test_a_recording_ends_by_itself_if_the_command_is_killed(shell, start):
    service = start("""
        import os, warnings, wakeloop as wl

        async def main():
            warnings.filterwarnings("ignore", "yield_now")
            print("ready", os.getpid(), flush=True)
            for wanted in (True, False):
                # An awaiter takes the place of a bare yield only while a tracer watches.
                while ("Awaiter" in type(wl.yield_now().__await__()).__name__) != wanted:
                    await wl.sleep(0.01)
                print(wanted, flush=True)

        wl.run(main(), debug=False)
    """)
    command = shell.start("-m", "wakeloop", "trace", "--pid", str(service.own_pid), "--seconds=1")
    assert service.stdout.readline() == "True\n"
    command.kill()
    assert shell.finish(service) == (0, "False\n", "")


BLOCKED = """
    import ctypes, os, socket, wakeloop as wl

    def légacy_call():
        return {call}

    async def main():
        print("ready", os.getpid(), flush=True)
        print(légacy_call())

    wl.run(main(), debug=False)
"""


@needs_signals
@pytest.mark.parametrize(
    ("call", "result", "is_whole_report"),
    [
        ("socket.socket(fileno=0).makefile().read(1)", "x", True),
        ("os.read(0, 1)", "b'x'", False),
        # C code that does not retry after EINTR.
        ("ctypes.CDLL(None).read(0, ctypes.create_string_buffer(1), 1)", "1", False),
    ],
)
def test_a_blocked_call_is_named_and_goes_on(shell, call, result, is_whole_report):
    shell.write("service.py", BLOCKED.format(call=call))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        service = once_ready(shell.start("-W", "ignore", "service.py", stdin=theirs))
        text = ps(shell, service)
        ours.send(b"x")
    assert f"line 5, in légacy_call\n    return {call}\n" in text
    assert ("Task-1: running" in text) == is_whole_report
    assert shell.finish(service) == (0, f"{result}\n", "")


@needs_signals
def test_a_loop_on_another_thread_is_shown_while_the_main_one_joins_it(shell, start):
    service = start("""
        import os, sys, threading, wakeloop as wl

        async def serve():
            print("ready", os.getpid(), flush=True)
            await wl.spawn_blocking(sys.stdin.read)

        thread = threading.Thread(target=wl.run, args=[serve()])
        thread.start()
        thread.join()
    """)
    assert "in serve\n" in ps(shell, service)
    assert shell.finish(service) == (0, "", "")


@needs_signals
def test_the_programs_wakeup_descriptor_stays_and_a_stray_signal_is_ignored(shell, start):
    service = start("""
        import os, signal, sys
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGUSR2, lambda *_: None)
        import wakeloop
        signal.raise_signal(signal.SIGURG)
        signal.raise_signal(signal.SIGUSR2)
        print("ready", os.getpid(), flush=True)
        print(os.read(reader, 9) == bytes([signal.SIGUSR2]), signal.set_wakeup_fd(-1) == writer)
    """)
    assert service.stdout.read() == "True True\n"


MASTER = """
    import asyncio, os, sys, wakeloop as wl

    async def work():
        os.write(writer, b".")
        done = wl.Event()
        asyncio.get_running_loop().add_reader(0, done.set)
        await done.wait()

    reader, writer = os.pipe()
    for _ in range(2):
        if not os.fork():
            wl.run(work())
            os._exit(0)
        os.read(reader, 1)
    print("ready", os.getpid(), flush=True)
    __import__("select").select([0], [], [])
"""


@needs_proc
def test_a_master_stands_for_its_workers(shell, start):
    service = start(MASTER)
    workers = processes.descendants_of(service.own_pid)
    assert ps(shell, service).count(", in work\n") == 2
    report = json.loads(shell.wakeloop("ps", "--json", str(service.own_pid))[1])
    assert (report["pid"], report["executors"]) == (service.own_pid, [])
    assert [worker["pid"] for worker in report["descendants"]] == workers
    assert (
        shell.wakeloop("trace", f"--pid={service.own_pid}", "--seconds=0.1", "-o", "t.html")[0] == 0
    )
    assert {path.name for path in shell.folder.glob("t.*")} == {f"t.{pid}.html" for pid in workers}
    assert shell.finish(service) == (0, "", "")


@needs_a_way_to_ring
def test_commands_at_once_are_each_answered(start):
    service = start(SERVICE)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(asking.ask, [service.own_pid] * 4))
    assert [answer["report"]["pid"] for answer in answers] == [service.own_pid] * 4


@needs_a_way_to_ring
def test_a_file_that_a_killed_command_left_is_replaced(start):
    service = start(SERVICE)
    leftover = Path(f"{PATHS[0]}{service.own_pid}")
    leftover.touch()
    os.utime(leftover, (0, 0))
    assert asking.ask(service.own_pid)["report"] and not leftover.exists()


@needs_a_way_to_ring
def test_what_answers_is_imported_for_the_first_request_and_all_at_once(shell, start):
    service = start("""
        import os, sys, wakeloop as wl

        async def main():
            await wl.spawn_blocking(int)
            assert "wakeloop.attach.answer" not in sys.modules
            print("ready", os.getpid(), flush=True)
            await wl.spawn_blocking(sys.stdin.readline)
            import wakeloop.attach.answer
            before = set(sys.modules)
            print(flush=True)
            await wl.spawn_blocking(sys.stdin.read)
            print(set(sys.modules) - before)

        wl.run(main())
    """)
    print(file=service.stdin, flush=True)
    service.stdout.readline()
    assert asking.ask(service.own_pid)["report"] and asking.ask(service.own_pid, 0.01, 100)["trace"]
    assert shell.finish(service) == (0, "set()\n", "")


@needs_fork
def test_a_child_forked_during_a_recording_is_not_recorded_for_ever(shell, start):
    service = start("""
        import os, warnings, wakeloop as wl

        def is_recorded():
            return "Awaiter" in type(wl.yield_now().__await__()).__name__

        async def probe():
            return is_recorded()

        async def main():
            print("ready", os.getpid(), flush=True)
            while not is_recorded():
                await wl.sleep(0.001)

        warnings.simplefilter("ignore")
        wl.run(main(), debug=False)
        if not os.fork():
            print(wl.run(probe()), flush=True)
            os._exit(0)
        os.wait()
    """)
    with pytest.raises(asking.AttachError, match="exited before it had answered"):
        asking.ask(service.own_pid, 60)
    assert shell.finish(service) == (0, "False\n", "")


@needs_signals
@pytest.mark.parametrize("own_handler", [False, True])
def test_a_process_that_does_not_listen_says_why(shell, start, monkeypatch, own_handler):
    shell.variables["WAKELOOP_ATTACH"] = str(int(own_handler))
    handle = "import signal; signal.signal(signal.SIGURG, lambda *_: print('its own'))\n"
    service = start(handle * own_handler + textwrap.dedent(SERVICE))
    monkeypatch.setattr(asking, "SECONDS_TO_TAKE", 0.5)
    knows_its_user = processes.HAS_PROC or os.geteuid() != 0
    reason = "does not listen" if knows_its_user else "did not answer root"
    with pytest.raises(asking.AttachError, match=reason):
        asking.ask(service.own_pid)
    assert shell.finish(service) == (0, "its own\n" * own_handler, "")


@needs_proc
def test_a_process_that_is_out_of_descriptors_is_said_to_be(start, monkeypatch):
    service = start("""
        import contextlib, os, resource, sys, wakeloop

        resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
        with contextlib.suppress(OSError):
            while True:
                os.dup(0)
        print("ready", os.getpid(), flush=True)
        sys.stdin.read()
    """)
    monkeypatch.setattr(asking, "SECONDS_TO_TAKE", 0.2)
    with pytest.raises(asking.AttachError, match="no descriptor left"):
        asking.ask(service.own_pid)


@needs_debugger
@pytest.mark.skipif(sys.platform == "darwin", reason="only root may debug on macOS")
def test_with_no_signal_it_rings_as_a_debugger_or_refuses(start, monkeypatch):
    service = start(SERVICE)
    monkeypatch.setattr(asking, "SIGURG", None)
    if sys.version_info >= (3, 14):
        assert asking.ask(service.own_pid)["report"]["executors"]
    else:
        with pytest.raises(asking.AttachError, match=r"needs Python 3\.14"):
            asking.ask(service.own_pid)


def test_the_request_file_works_whatever_rings(start, monkeypatch):
    """Where no debugger can run, as under Wine, the service runs the debugger's script itself."""
    service = start(f"""
        import os, runpy, sys, wakeloop as wl

        async def main():
            print("ready", os.getpid(), flush=True)
            while await wl.spawn_blocking(sys.stdin.readline):
                runpy.run_path({asking.RING_SCRIPT!r})

        wl.run(main())
    """)

    def ring(exchange):
        print(file=service.stdin, flush=True)
        return True

    monkeypatch.setattr(asking, "SIGURG", None)
    monkeypatch.setattr(asking, "SECONDS_TO_TAKE", 30)
    monkeypatch.setattr(asking.Exchange, "ring_as_debugger", ring)
    assert asking.ask(service.own_pid)["report"]["executors"]
    assert asking.ask(service.own_pid, 0.01, 100)["trace"].tasks
    assert not any(os.path.lexists(f"{path}{service.own_pid}") for path in PATHS)


def test_a_process_that_is_not_ours_or_is_gone_is_one_line(shell, start):
    service = start("""
        import os, sys
        print("ready", os.getpid(), flush=True)
        sys.stdin.read()
        print("wakeloop" in sys.modules)
    """)
    prefix = f"wakeloop ps: process {service.own_pid}"
    status, output, errors = shell.wakeloop("ps", str(service.own_pid))
    errors = without_the_hint_on_workers(errors)
    assert (status, output) == (1, "") and errors.startswith(prefix) and errors.count("\n") == 1
    assert errors == f"{prefix} has not imported wakeloop\n" or not processes.HAS_PROC
    assert shell.finish(service) == (0, "False\n", "")
    assert shell.wakeloop("ps", str(service.own_pid)) == (1, "", f"{prefix} is not running\n")


@pytest.mark.parametrize(
    "words", [["--pid=1", "app.py"], ["--seconds=1", "app.py"], ["--pid=1", "--seconds=nan"]]
)
def test_options_that_do_not_go_together_are_refused(shell, words):
    status, _, errors = shell.wakeloop("trace", *words)
    assert status == 2 and "--" in errors and errors.count("\n") == 1


@needs_signals
@pytest.mark.parametrize("name", ["USR2", "URG"])
def test_the_dump_signal_prints_the_same_as_ps_which_still_works(shell, start, name):
    shell.variables["WAKELOOP_DUMP_SIGNAL"] = name
    service = start(SERVICE)
    assert asking.ask(service.own_pid)["report"]
    service.send_signal(signal.Signals[f"SIG{name}"])
    first = service.stderr.readline()
    assert first == f"Process {service.own_pid} has 1 wakeloop executor.\n"
    service.stdin.close()
    check_report(service.stderr.read())
    assert service.wait() == 0


def test_a_dump_signal_that_does_not_exist_is_named(shell):
    shell.variables["WAKELOOP_DUMP_SIGNAL"] = "USR3"
    assert "WAKELOOP_DUMP_SIGNAL is 'USR3'" in shell.python("-c", "import wakeloop")[2]


def test_wakeloop_can_be_imported_on_a_thread_that_threading_takes_for_the_main_one(shell):
    shell.write(
        "app.py",
        """
        import _thread

        def run():
            try:
                print(__import__("wakeloop").__name__)
            finally:
                done.release()

        done = _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(run, ())
        done.acquire()
    """,
    )
    assert shell.python("app.py")[:2] == (0, "wakeloop\n")


@needs_a_way_to_ring
def test_ps_spells_out_what_its_output_cannot_encode(shell, start):
    service = start(SERVICE.replace("\\x1b[2J", "\\u4efb"))
    shell.variables["PYTHONIOENCODING"] = "ascii"
    assert "\\u4efb: waiting" in ps(shell, service)


@needs_signals
def test_ps_is_quiet_when_its_reader_has_gone(shell, start):
    service, (reader, writer) = start(SERVICE), os.pipe()
    os.close(reader)
    command = shell.start("-m", "wakeloop", "ps", str(service.own_pid), stdout=writer)
    os.close(writer)
    assert shell.finish(command) == (0, None, "")


@needs_proc
def test_a_runaway_regex_is_named_and_leaves_no_pile_of_threads(shell, start):
    service = start("""
        import os, re, wakeloop as wl

        async def validate():
            pattern = re.compile(r"(a+)+$")
            print("ready", os.getpid(), flush=True)
            pattern.match("a" * 60 + "b")

        wl.run(validate())
    """)
    before = len(os.listdir(threads := f"/proc/{service.own_pid}/task"))
    for _ in range(2):
        assert "line 7, in validate" in ps(shell, service)
    assert len(os.listdir(threads)) <= before + 1


@needs_signals
def test_ps_says_that_an_exit_is_waiting_for_a_thread(start):
    service = start("""
        import os, queue, threading, wakeloop

        threading.Thread(target=queue.Queue().get, name="forgotten").start()
        threading.Thread(target=queue.Queue().get, name="harmless", daemon=True).start()
        print("ready", os.getpid(), flush=True)
    """)
    while not (threads := asking.ask(service.own_pid).get("report", {}).get("threads")):
        pass
    assert "exit is waiting for these threads: forgotten\n" in threads


@needs_proc
def test_a_recording_costs_the_service_no_memory_for_its_page(shell, start):
    def peak():
        status = Path(f"/proc/{service.own_pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1000

    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("the sanitizer keeps freed memory")
    service = start("""
        import asyncio, os, wakeloop as wl

        async def main():
            print("ready", os.getpid(), flush=True)
            while True:
                await asyncio.sleep(0)

        wl.run(main(), debug=False)
    """)
    before = peak()
    options = [f"--pid={service.own_pid}", "--seconds=1", "-o", "busy.html"]
    assert re.search(r"\d,\d{3} events", shell.wakeloop("trace", *options)[2])
    # Rendering the page would take about 100 MB. Objects are larger without the GIL.
    assert peak() - before < (35e6 if HAS_GIL else 50e6)


@needs_signals
def test_a_full_folder_is_passed_over_or_named(start, monkeypatch):
    class Full(asking.FileIO):
        def write(self, data):
            if refusals:
                raise OSError(errno.ENOSPC, refusals.pop())
            return super().write(data)

    service = start(SERVICE)
    monkeypatch.setattr(asking, "FileIO", Full)
    refusals = ["No space left on device"] * len(PATHS)
    with pytest.raises(asking.AttachError, match=r"cannot be left a request: .*No space left"):
        asking.ask(service.own_pid)
    if os.path.isdir("/dev/shm"):
        refusals = ["No space left on device"]
        assert asking.ask(service.own_pid)["report"]


@needs_signals
def test_a_service_with_no_room_for_its_answer_is_said_to_have_none(start):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))\n"
    service = start(limit + textwrap.dedent(SERVICE))
    for seconds in (0, 0.1):
        with pytest.raises(asking.AttachError, match="no room for its answer"):
            asking.ask(service.own_pid, seconds, 1000)


@needs_signals
def test_with_no_proc_root_and_a_master_are_told_the_true_reason(shell, start, monkeypatch, capfd):
    master = start(MASTER)
    shell.variables["WAKELOOP_ATTACH"] = "0"  # It is as deaf as one that cannot open root's file.
    service = start(SERVICE)
    monkeypatch.setattr(processes, "HAS_PROC", False)
    monkeypatch.setattr(processes, "status_of", lambda pid: {})
    attach.ps(master.own_pid, False)
    assert "give a worker's own id" in capfd.readouterr().err
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(asking, "SECONDS_TO_TAKE", 0.2)
    with pytest.raises(asking.AttachError, match="sudo -u USER"):
        asking.ask(service.own_pid)


@needs_signals
def test_a_service_on_another_loop_is_told_so(shell, start):
    pytest.importorskip("uvloop")
    service = start("""
        import asyncio, os, uvloop, wakeloop

        async def main():
            print("ready", os.getpid(), flush=True)
            await asyncio.sleep(60)

        uvloop.run(main())
    """)
    assert "has imported uvloop, and may be running on that" in ps(shell, service)

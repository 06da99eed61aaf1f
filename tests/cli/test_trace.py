"""`wakeloop trace` writes its recording however the program ends."""

import json
import signal

import pytest
from lacks import needs_fork, needs_signals

PROGRAM = """
    import asyncio, os, sys

    async def main():
        asyncio.current_task().set_name("chief")
        await asyncio.sleep(0.001)
        print("started", flush=True)
        {}

    asyncio.run(main())
"""


def tasks_in(path):
    entries = json.loads(path.read_text())["traceEvents"]
    return {entry["args"]["task"] for entry in entries if entry["name"] == "poll"}


def test_text_goes_to_stderr_and_the_programs_output_is_untouched(shell):
    shell.write("app.py", PROGRAM.format("print(sys.argv[1:]); sys.stderr = None"))
    status, output, errors = shell.wakeloop("trace", "app.py", "--output", "theirs.html")
    assert (status, output) == (0, "started\n['--output', 'theirs.html']\n")
    assert "chief wake_by_ref by a timer" in " ".join(errors.split())
    assert not (shell.folder / "theirs.html").exists()


@pytest.mark.parametrize(
    ("ending", "status"), [("os.chdir('/')", 0), ("1 / 0", 1), ("sys.exit(7)", 7)]
)
def test_it_is_written_when_the_program_ends_fails_or_exits(shell, ending, status):
    shell.write("app.py", PROGRAM.format(ending))
    outcome = shell.wakeloop("trace", "--output", "out.json", "app.py")
    assert outcome[0] == status
    assert outcome[2].splitlines()[-1].startswith("wakeloop trace: wrote out.json: ")
    assert "chief" in tasks_in(shell.folder / "out.json")


@needs_signals
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_is_written_when_the_program_is_interrupted(shell, number):
    def unignore():  # As they would be under a shell's `&`.
        signal.signal(number, signal.SIG_DFL)

    shell.write("app.py", PROGRAM.format("await asyncio.Event().wait()"))
    process = shell.start(
        "-m", "wakeloop", "trace", "-o", "out.json", "app.py", preexec_fn=unignore
    )
    assert process.stdout.readline() == "started\n"
    process.send_signal(number)
    assert shell.finish(process)[0] == -number
    assert "chief" in tasks_in(shell.folder / "out.json")


def test_the_limit_is_kept_and_told(shell):
    shell.write("app.py", PROGRAM.format("pass"))
    errors = shell.wakeloop("trace", "--limit", "5", "-o", "out.html", "-m", "app")[2]
    assert ": 5 events" in errors
    assert "older events dropped" in errors
    assert (shell.folder / "out.html").read_text().startswith("<!doctype html>")


@needs_fork
def test_a_thread_that_outlives_the_script_is_recorded_and_a_fork_writes_nothing(shell):
    shell.write(
        "app.py",
        """
        import asyncio, os, sys, threading

        if not os.fork():
            sys.exit()
        os.wait()

        async def late():
            threading.main_thread().join()
            await asyncio.create_task(asyncio.sleep(0), name="late")

        threading.Thread(target=asyncio.new_event_loop().run_until_complete, args=[late()]).start()
        """,
    )
    assert shell.wakeloop("trace", "-o", "out.json", "app.py")[2].count("wrote") == 1
    assert "late" in tasks_in(shell.folder / "out.json")


@needs_fork
def test_a_forked_child_has_neither_the_recording_nor_its_signal_handler(shell):
    shell.write(
        "app.py",
        """
        import asyncio, os, signal, wakeloop

        async def describe():
            is_default = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
            is_recorded = "Awaiter" in type(wakeloop.yield_now().__await__()).__name__
            print(is_default, is_recorded, flush=True)

        if not os.fork():
            os._exit(asyncio.run(describe()) or 0)
        os.wait()
        """,
    )
    assert shell.wakeloop("trace", "-o", "out.json", "app.py")[:2] == (0, "True False\n")


@needs_fork
def test_a_child_that_is_terminated_as_it_is_forked_dies(shell):
    shell.write(
        "app.py",
        """
        import os, signal

        ends = set()
        for _ in range(30):
            gate, opener = os.pipe()
            if not (child := os.fork()):
                os.read(gate, 1)
                os._exit(0)
            os.kill(child, signal.SIGTERM)
            os.write(opener, b".")
            ends.add(os.waitstatus_to_exitcode(os.wait()[1]))
        print(ends == {-signal.SIGTERM}, signal.pthread_sigmask(signal.SIG_BLOCK, []))
        """,
    )
    assert shell.wakeloop("trace", "-o", "out.json", "app.py")[:2] == (0, "True set()\n")

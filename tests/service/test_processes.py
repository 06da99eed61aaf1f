import asyncio
import os
import signal
import subprocess
import sys

import pytest
from lacks import needs_shell, needs_signals
from probes import cancel_and_wait
from support import PATIENCE, PYTHON_CODE, ROOT

import wakeloop as wl

SLEEP = "import time; time.sleep(1000)"


def python(code):
    return [*PYTHON_CODE, code]


def family(before=""):
    """A child that starts another. Both hold stdout, and the second says when it is up."""
    second = python(f"{before}\nprint('up', flush=True); {SLEEP}")
    return python(f"import subprocess; subprocess.run({second!r})")


async def ends(reader):
    """Whether every process that held the other end of this pipe has gone."""
    with open(reader, "rb") as pipe:
        return await wl.timeout(PATIENCE, wl.spawn_blocking(pipe.read)) == b""


def test_input_and_both_outputs_flow_at_once(run):
    code = "import os\nwhile data := os.read(0, 512): os.write(1, data); os.write(2, data)"
    data = b"x" * (1 << 20)
    done = run(wl.run_process(python(code), input=memoryview(data), capture_output=True))
    assert (done.args, done.returncode, done.stdout, done.stderr) == (python(code), 0, data, data)


def test_a_child_has_no_input_unless_it_is_given_some_and_need_not_read_it():
    code = "import sys; sys.exit(len(sys.stdin.read()))"
    assert wl.run(wl.run_process(python(code))).returncode == 0
    assert wl.run(wl.run_process(python(code), stdin=subprocess.PIPE)).returncode == 0
    assert wl.run(wl.run_process(python("pass"), input=bytes(1 << 22))).returncode == 0


def test_check_raises_with_the_output(run):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        run(wl.run_process("echo one&& exit 3", shell=True, capture_output=True, check=True))
    assert (caught.value.returncode, caught.value.stdout.strip()) == (3, b"one")


def test_lines_come_whole_however_long_and_are_not_kept(run):
    code = r"import sys; sys.stdout.buffer.write(b'a\n\n' + bytes(10**6) + b'\r\nrest')"
    lines = []
    assert run(wl.run_process(python(code), on_line=lines.append)).stdout is None
    assert lines == [b"a\n", b"\n", bytes(10**6) + b"\r\n", b"rest"]


@pytest.mark.parametrize("stubborn", [False, True])
def test_cancelling_ends_the_childs_children_too(run, stubborn):
    async def main():
        up, (reader, writer) = wl.Event(), os.pipe()
        name = "SIGTERM" if os.name == "posix" else "SIGBREAK"
        command = family(f"import signal as s; s.signal(s.{name}, s.SIG_IGN)" if stubborn else "")
        job = wl.run_process(command, on_line=lambda _: up.set(), stderr=writer, grace=0.05)
        await wl.select(job, up.wait())
        os.close(writer)
        assert await ends(reader)

    run(main())


@needs_shell
def test_a_child_may_clean_up_and_write_much_within_the_grace_though_cancelled_twice(run):
    async def main():
        sender, lines = wl.channel(None)
        script = "trap 'echo asked; seq 100000; exit' TERM; echo up; while :; do :; done"
        task = wl.spawn(wl.run_process(script, shell=True, on_line=sender.try_send, grace=1000))
        assert await lines.recv() == b"up\n"
        task.cancel()
        assert await lines.recv() == b"asked\n"
        await cancel_and_wait(task)
        assert task.cancelled() and lines.qsize() == 100_000

    run(main())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("turns", [0, 1, 2, 3, 5, 8, 1000])
def test_an_executor_that_ends_at_any_moment_leaves_no_process(workers, turns):
    async def main():
        wl.spawn(wl.run_process(python(SLEEP), input=bytes(1 << 20), stdout=writer, grace=0.05))
        for _ in range(turns):
            await wl.yield_now()

    reader, writer = os.pipe()
    wl.run(main(), workers=workers)
    os.close(writer)
    assert wl.run(ends(reader))


def test_an_error_in_on_line_ends_the_group_and_is_raised(run):
    async def main():
        reader, writer = os.pipe()
        with pytest.raises(ValueError, match="b'up"):
            await wl.run_process(family(), on_line=int, stderr=writer, grace=0.05)
        os.close(writer)
        assert await ends(reader)

    run(main())


def test_a_cancellation_that_on_line_raises_is_raised(run):
    def cancel(line):
        raise asyncio.CancelledError

    async def main():
        with pytest.raises(asyncio.CancelledError):
            await wl.run_process(python("print()"), on_line=cancel)

    run(main())


@needs_shell
def test_a_stopped_child_gets_to_clean_up(tmp_path):
    def stop(line):
        os.kill(int(line), signal.SIGSTOP)
        os.waitpid(int(line), os.WUNTRACED)
        raise KeyError

    script = "trap ': >cleaned; exit' TERM; echo $$; while :; do :; done"
    with pytest.raises(KeyError):
        wl.run(wl.run_process(script, shell=True, cwd=tmp_path, on_line=stop))
    assert (tmp_path / "cleaned").exists()


@needs_shell
def test_a_process_that_left_the_group_with_its_pipes_does_not_hold_up_a_cancellation():
    async def main():
        sender, lines = wl.channel(None)
        code = f"import os\nif not os.fork(): os.setsid(); print(os.getpid(), flush=True); {SLEEP}"
        job = wl.run_process(python(code), input=bytes(1 << 22), on_line=sender.try_send)
        os.kill(int((await wl.select(job, lines.recv()))[1]), signal.SIGKILL)

    wl.run(main())


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        ({"args": []}, ValueError, "needs a command"),
        ({"shell": True}, ValueError, "one string"),
        ({"args": ["no-such-program-here"]}, FileNotFoundError, None),
        ({"input": "text"}, TypeError, "in bytes"),
        ({"input": b"", "stdin": subprocess.DEVNULL}, ValueError, "stdin and input"),
        ({"capture_output": True, "stderr": subprocess.STDOUT}, ValueError, "stderr and capture"),
        ({"on_line": print, "stdout": subprocess.DEVNULL}, ValueError, "stdout and on_line"),
        ({"on_line": ends}, TypeError, "plain function"),
        ({"timeout": 1}, TypeError, "wakeloop.timeout"),
        ({"grace": None}, TypeError, "seconds"),
        ({"text": True}, ValueError, "text"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_starts(mistake, error, words, tmp_path):
    command = python("open('started', 'w')")
    with pytest.raises(error, match=words):
        wl.run(wl.run_process(**{"args": command, "cwd": tmp_path} | mistake))
    assert not list(tmp_path.iterdir())


def job_runner(*arguments):
    command = [sys.executable, "-Werror", ROOT / "examples/job_runner.py", *arguments]
    quiet = {name: value for name, value in os.environ.items() if name != "PYTHONDEVMODE"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=quiet, text=True, **pipes)


@needs_shell
def test_the_job_runner_shows_each_jobs_output_and_outcome():
    with job_runner("--limit=1", "--timeout=1", "echo a >&2", "sleep 1000", "exit 3") as runner:
        assert runner.communicate(timeout=PATIENCE) == (
            "[1] a\njob 1 done: echo a >&2\njob 2 timed out: sleep 1000\n"
            "job 3 failed with status 3: exit 3\n",
            "",
        )
    assert runner.returncode == 1


@needs_signals
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_job_runner_and_all_that_its_jobs_started(name, tmp_path):
    os.mkfifo(held := tmp_path / "held")
    job = f"exec 3>'{held}'; sleep 1000 & echo up; wait"
    with job_runner("--limit=2", job, job, "echo never") as runner, held.open("rb") as pipe:
        assert {runner.stdout.readline() for _ in range(2)} == {"[1] up\n", "[2] up\n"}
        runner.send_signal(signal.Signals[name])
        assert runner.communicate(timeout=PATIENCE) == (f"stopped by {name}\n", "")
        assert (runner.returncode, pipe.read()) == (128 + signal.Signals[name], b"")

"""What `wakeloop run` does to the Pythons that a program starts, and says of other loops."""

import os
import signal
import sys
import venv

import pytest
from lacks import needs_signals

STARTS = "import subprocess, sys; sys.exit(subprocess.run(sys.argv[1:]).returncode)"

NAMES_ITS_LOOP = """
    import asyncio

    async def main():
        print(type(asyncio.get_running_loop()).__module__.split(".")[0])

    asyncio.run(main())
"""


def run_child(shell, source, python=sys.executable):
    shell.write("parent.py", STARTS)
    shell.write("child.py", source)
    return shell.wakeloop("run", "parent.py", python, "-W", "error", "child.py")


def test_a_child_runs_on_wakeloop(shell):
    assert run_child(shell, NAMES_ITS_LOOP) == (0, "wakeloop\n", "")


@pytest.mark.parametrize("has_own", [False, True])
def test_a_child_starts_as_it_would_have_with_its_own_sitecustomize(shell, has_own):
    shell.write("own/sitecustomize.py" if has_own else "own/other.py", "MARK = 'mine'")
    shell.variables["PYTHONPATH"] = "own"
    source = """
        import sys
        print(sys.path, getattr(sys.modules.get("sitecustomize"), "MARK", None))
        print("asyncio" in sys.modules, "wakeloop" in sys.modules)
    """
    outcome = run_child(shell, source)
    assert outcome == shell.python("child.py")
    assert ("mine" in outcome[1]) == has_own


def test_a_python_without_wakeloop_is_left_alone_and_fails_a_comparison(shell):
    shell.variables["PYTHONPATH"] = ""
    venv.create(shell.folder / "bare", symlinks=os.name == "posix")
    bare = str(shell.folder / ("bare/bin/python" if os.name == "posix" else "bare/Scripts/python"))
    assert run_child(shell, NAMES_ITS_LOOP, bare) == (0, "asyncio\n", "")
    words = ["--loops=wakeloop", "parent.py", bare, "child.py"]
    assert "cannot import wakeloop" in shell.wakeloop("compare", *words)[1]


@needs_signals
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_sigusr1_prints_a_childs_dump_and_it_goes_on(shell, method):
    shell.write(
        "app.py",
        f"""
        import asyncio, multiprocessing, os, signal, sys

        async def serve():
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            loop.add_signal_handler(signal.SIGUSR2, stop.set)
            loop.call_soon(lambda: print(os.getpid(), flush=True))
            await stop.wait()

        def child():
            asyncio.run(serve())

        if __name__ == "__main__":
            worker = multiprocessing.get_context({method!r}).Process(target=child)
            worker.start()
            worker.join()
            sys.exit(worker.exitcode)
        """,
    )
    process = shell.start("-m", "wakeloop", "run", "app.py")
    child = int(process.stdout.readline())
    try:
        os.kill(child, signal.SIGUSR1)
        assert process.stderr.readline() == "An executor with 1 task: 1 waiting\n"
    finally:
        os.kill(child, signal.SIGUSR2)
    assert shell.finish(process)[0] == 0


@pytest.mark.parametrize("command", ["run", "trace"])
@pytest.mark.parametrize(
    ("module", "cure"), [("server", "no loop_factory"), ("uvicorn", "loop option at auto")]
)
def test_another_loop_is_named_once_with_the_cure(shell, command, module, cure):
    shell.write("app.py", f"import {module}")
    shell.write(
        f"{module}.py",
        """
        import asyncio

        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(asyncio.sleep(0))
        """,
    )
    status, _, errors = shell.wakeloop(command, "app.py")
    (line,) = [line for line in errors.splitlines() if "loop" in line]
    assert (status, "SelectorEventLoop" in line, cure in line) == (0, True, True)


def test_uvloop_is_noticed(shell):
    pytest.importorskip("uvloop")
    errors = run_child(shell, "import asyncio, uvloop; uvloop.run(asyncio.sleep(0))")[2]
    assert "uvloop.Loop, in place of wakeloop" in errors


def test_an_empty_trace_says_that_children_are_not_recorded(shell):
    shell.write("parent.py", STARTS)
    shell.write("child.py", NAMES_ITS_LOOP)
    errors = shell.wakeloop("trace", "parent.py", sys.executable, "child.py")[2]
    assert "child processes are not recorded" in errors

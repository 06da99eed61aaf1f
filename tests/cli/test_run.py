"""`wakeloop run` does as `python` does. Most tests run both, and compare."""

import py_compile
import signal
import sys
import zipapp

import pytest
from lacks import needs_signals, needs_symlinks

import wakeloop

WHO_AM_I = """
    import atexit, pickle, sys, __main__

    class Mine:
        pass

    print(__name__, sys.argv, sys.path, __file__, __package__, __spec__ and __spec__.name)
    print(vars(__main__) is globals(), type(__builtins__), __doc__)
    atexit.register(lambda: print(pickle.loads(pickle.dumps(Mine())).__class__ is Mine))
"""

WAITS = """
    import asyncio, signal, sys

    async def main():
        if "own" in sys.argv:
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, print, "mine")
        asyncio.get_running_loop().call_soon(print, "waiting")
        await asyncio.to_thread(sys.stdin.readline)

    asyncio.run(main())
"""


def same_as_python(shell, *words):
    outcome = shell.wakeloop("run", *words)
    assert outcome == shell.python(*words)
    return outcome


def test_every_way_to_get_a_loop_gives_ours_with_no_warning(shell):
    shell.write(
        "app.py",
        """
        import asyncio, threading

        async def main():
            print(type(asyncio.get_running_loop()).__module__.split(".")[0])

        asyncio.run(main())
        with asyncio.Runner() as runner:
            runner.run(main())
        loop = asyncio.new_event_loop()
        loop.run_until_complete(main())
        loop.close()
        threading.Thread(target=asyncio.run, args=[main()]).start()
        """,
    )
    outcome = shell.python("-W", "error", "-m", "wakeloop", "run", "app.py")
    assert outcome == (0, "wakeloop\n" * 4, "")


@pytest.mark.parametrize(
    "arguments", [["--help", "--version", "-m", "-o", "x", "--out"], ["--", "", "a b", "--", "run"]]
)
def test_arguments_and_main_are_as_under_python(shell, arguments):
    shell.write("sub/app.py", WHO_AM_I)
    assert repr(["sub/app.py", *arguments]) in same_as_python(shell, "sub/app.py", *arguments)[1]


@pytest.mark.parametrize(
    "words", [["-m", "pack.app", "-m", "--"], ["-m", "pack"], ["pack"], ["pack.pyz"], ["app.pyc"]]
)
def test_modules_folders_archives_and_bytecode_run_too(shell, words):
    for name in ("pack/app.py", "pack/__main__.py"):
        shell.write(name, WHO_AM_I)
    zipapp.create_archive(shell.folder / "pack")
    py_compile.compile(shell.folder / "pack/app.py", shell.folder / "app.pyc")
    assert same_as_python(shell, *words)[1].endswith("True\n")


@needs_symlinks
def test_siblings_are_imported_from_beside_the_real_file(shell):
    names = ["helper", "trace", "launch", "json", "html", "statistics"]
    shell.write("real/app.py", "".join(f"import {name}\n" for name in names))
    for name in names:
        shell.write(f"real/{name}.py", "print(__name__)")
    (shell.folder / "link.py").symlink_to("real/app.py")
    assert same_as_python(shell, "link.py")[1].split() == names


@pytest.mark.parametrize(
    "content",
    [
        b"# coding: latin-1\r\nprint('caf\xe9')\r\n",
        b"\xef\xbb\xbfprint('caf\xc3\xa9')",
        b"#!/usr/bin/env python\rprint('caf\xc3\xa9')\r",
    ],
)
def test_encodings_and_line_ends_are_pythons(shell, content):
    shell.write("app", content)
    assert same_as_python(shell, "app") == (0, "caf\xe9\n", "")


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("raise SystemExit(3)", 3),
        ("raise SystemExit('no good')", 1),
        ("def f():\n    1 / 0\ntry:\n    f()\nfinally:\n    {}[0]", 1),
        ("def f(:\n", 1),
        ("import sys\nsys.excepthook = lambda *e: print(e[2].tb_next, e[2].tb_lineno)\n1 / 0", 1),
        ("raise KeyboardInterrupt", 0xC000013A if sys.platform == "win32" else -signal.SIGINT),
    ],
)
def test_it_ends_as_under_python(shell, source, status):
    shell.write("app.py", source)
    assert same_as_python(shell, "app.py")[0] == status


def test_a_traceback_through_the_loop_has_none_of_our_frames(shell):
    shell.write(
        "app.py",
        """
        import asyncio

        async def fail():
            raise KeyError("lost")

        async def relay():
            await asyncio.create_task(fail())

        async def main():
            async with asyncio.TaskGroup() as group:
                group.create_task(relay())

        asyncio.run(main())
        """,
    )
    assert "KeyError: 'lost'" in same_as_python(shell, "app.py")[2]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["run", "absent.py"], "cannot open 'absent.py'"),
        (["trace", "-m", "absent.app"], "no module named 'absent.app'"),
        (["compare", "absent.py"], "cannot open 'absent.py'"),
        (["run"], "which program?"),
        (["walk"], "invalid choice"),
        (["trace", "--limit", "0", "app.py"], "from 1 up"),
        (["trace", "--limit", "9" * 30, "app.py"], "lower --limit"),
        (["trace", "-o", "absent/out.html", "app.py"], "cannot write 'absent/out.html'"),
        (["trace", "-o", ".", "app.py"], "cannot write '.'"),
        (["trace", "-o", "app.py", "app.py"], "it is the script itself"),
        (["compare", "--loops", "absent", "app.py"], "not an installed module"),
    ],
)
def test_a_mistake_is_one_line_and_nothing_runs(shell, words, complaint):
    shell.write("app.py", "print('ran')")
    status, output, errors = shell.wakeloop(*words)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors


def test_help_and_version(shell):
    status, output, _ = shell.wakeloop("--help")
    assert status == 0
    assert {"run", "trace", "compare", "--version"} <= set(output.split())
    assert "--output FILE" in shell.wakeloop("trace", "--help")[1]
    assert shell.wakeloop("--version") == (0, f"wakeloop {wakeloop.__version__}\n", "")


@needs_signals
def test_sigusr1_prints_a_dump_and_the_program_goes_on(shell):
    shell.write("app.py", WAITS)
    process = shell.start("-u", "-m", "wakeloop", "run", "app.py")
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stderr.readline() == "An executor with 1 task: 1 waiting\n"
    assert any("await asyncio.to_thread" in line for line in process.stderr)
    assert shell.finish(process)[0] == 0


@needs_signals
def test_a_program_keeps_sigusr1_if_it_handles_it(shell):
    shell.write("app.py", WAITS)
    process = shell.start("-u", "-m", "wakeloop", "run", "app.py", "own")
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "mine\n"
    assert shell.finish(process) == (0, "", "")

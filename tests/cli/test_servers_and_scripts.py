"""`wakeloop run` with a server that picks a loop, and with a command in place of a file."""

import os
import sys
import zipapp

import pytest
from lacks import needs_shell

APP = """
    import asyncio, os, uvicorn

    async def app(scope, receive, send):
        print(type(asyncio.get_running_loop()).__module__.split(".")[0], flush=True)
        os._exit(0)

    if __name__ == "__main__":
        uvicorn.run(app, port=0, log_level="error")
"""


@pytest.mark.parametrize(
    "words", [["app.py"], ["-m", "uvicorn", "app:app", "--port=0", "--log-level=error"]]
)
def test_uvicorn_runs_on_wakeloop_whatever_else_is_installed(shell, words):
    pytest.importorskip("uvicorn")
    shell.write("app.py", APP)
    for rival in ("uvloop", "zuvloop"):
        shell.write(f"{rival}.py", "from asyncio import SelectorEventLoop as new_event_loop")
    assert shell.python(*words)[1] == "asyncio\n"
    assert shell.wakeloop("run", *words) == (0, "wakeloop\n", "")


@pytest.fixture
def tool(shell):
    """Where to write a command named `tool`."""
    shell.write("bin/tool", "")
    path = shell.folder / "bin/tool"
    path.chmod(0o755)
    shell.variables["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
    return path


@needs_shell
@pytest.mark.parametrize(
    "heading",
    ["#!/usr/bin/env python3", f"#!/bin/sh\n'''exec' \"{sys.executable}\" \"$0\" \"$@\"\n' '''"],
    ids=["plain", "through the shell"],
)
def test_a_python_script_is_found_on_the_path(shell, tool, heading):
    tool.write_text(f"{heading}\nimport sys; print(sys.argv)")
    assert shell.wakeloop("run", "tool", "-x") == (0, f"{[str(tool), '-x']}\n", "")


@needs_shell
def test_a_launcher_with_a_zip_at_its_end_is_found_on_the_path(shell, tool):
    shell.write("source/__main__.py", "print('zipped')")
    zipapp.create_archive(shell.folder / "source")
    tool.write_bytes(b"MZ" + (shell.folder / "source.pyz").read_bytes())
    assert shell.wakeloop("run", "tool") == (0, "zipped\n", "")


@needs_shell
def test_a_file_comes_before_the_path_and_another_language_is_not_run(shell, tool):
    tool.write_text("#!/bin/sh\necho shell")
    assert shell.wakeloop("run", "tool")[:2] == (2, "")
    tool.write_text("#!/usr/bin/env python3\nprint('on the path')")
    shell.write("tool", "print('here')")
    assert shell.wakeloop("run", "tool") == (0, "here\n", "")

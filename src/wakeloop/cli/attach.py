"""`wakeloop ps` and `wakeloop trace --pid`: asking a process that was not prepared for it.

The request goes by `sys.remote_exec`, so the system decides who may attach, and no port is opened.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from wakeloop.observe.report import as_text
from wakeloop.observe.words import printable

SECONDS_TO_ANSWER = 5
SECONDS_TO_WORK = 120
PAUSE = 0.02


class AttachError(Exception):
    """Its message follows "process N"."""


def ps(pid: int, as_json: bool) -> None:
    report = ask(pid, None)["report"]
    sys.stdout.write(json.dumps(report, indent=2) + "\n" if as_json else as_text(report))


def trace(pid: int, seconds: float, limit: int, output: str | None) -> None:
    reply = ask(pid, (seconds, limit, Path(output or "").suffix))
    if output is None:
        sys.stderr.writelines(f"{printable(line)}\n" for line in reply["content"].splitlines())
    else:
        Path(output).write_text(reply["content"], encoding="utf-8")
        print(printable(f"wakeloop trace: wrote {output}: {reply['summary']}"), file=sys.stderr)


def ask(pid: int, recording: tuple[float, int, str] | None) -> dict[str, Any]:
    if not (remote_exec := getattr(sys, "remote_exec", None)):
        raise AttachError(
            "can be reached only from Python 3.14 on: start it with WAKELOOP_DUMP_SIGNAL=USR2, "
            "and send it that signal"
        )
    with private_files(pid) as (request, answer):
        source = Path(__file__).with_name("request.py").read_text(encoding="utf-8")
        arguments = (answer.name, time.time() + SECONDS_TO_ANSWER, recording)
        request.write(f"{source}\nstart{arguments!a}\n".encode())
        try:
            remote_exec(pid, request.name)
        except (OSError, RuntimeError, OverflowError) as error:
            shutil.rmtree(os.path.dirname(request.name))
            raise AttachError(f"cannot be attached to: {error}") from None
        if not read_line(answer, pid, SECONDS_TO_ANSWER):
            raise AttachError(
                f"did not answer in {SECONDS_TO_ANSWER} s, so its main thread is blocked: "
                "WAKELOOP_DUMP_SIGNAL or py-spy can show where"
            )
        shutil.rmtree(os.path.dirname(request.name))  # Both sides have what they need open.
        line = read_line(answer, pid, SECONDS_TO_WORK + (recording[0] if recording else 0))
    reply: dict[str, Any] = json.loads(line) if line else {"error": "did not finish its answer"}
    if "error" in reply:
        raise AttachError(reply["error"])
    return reply


@contextlib.contextmanager
def private_files(pid: int) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Two files that only the process's user can read, in a folder that only we can change.

    They are left behind unless the caller removes them: the process may come for the request much
    later, and would print a traceback if it had gone. It then finds it empty.
    """
    require_alive(pid)
    folder = Path(tempfile.mkdtemp(prefix="wakeloop-"))
    with contextlib.ExitStack() as cleanup:
        files = [cleanup.enter_context(open(folder / name, "xb+", 0)) for name in ("ask", "answer")]
        cleanup.callback(files[0].truncate, 0)
        try:
            for file in files:
                os.fchmod(file.fileno(), 0o600)
            if os.path.exists(f"/proc/{pid}"):
                share(folder, files, pid)
        except BaseException:
            shutil.rmtree(folder)
            raise
        yield files[0], files[1]


def share(folder: Path, files: list[Any], pid: int) -> None:
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
        if (user := int(status.split(b"\nUid:")[1].split()[3])) != os.geteuid():
            for file in files:
                os.fchown(file.fileno(), user, -1)
            folder.chmod(0o711)
        is_visible = folder.samefile(f"/proc/{pid}/root{folder}")
    except PermissionError:
        raise AttachError("cannot be attached to: permission denied") from None
    except FileNotFoundError:
        is_visible = False
    if not is_visible:
        raise AttachError(f"cannot see {folder.parent}: set TMPDIR to a folder that it shares")


def require_alive(pid: int) -> None:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        raise AttachError("is not running") from None
    except PermissionError:
        raise AttachError("belongs to another user") from None


def read_line(file: IO[bytes], pid: int, seconds: float) -> bytes:
    """The next line that the process writes, or nothing if that takes too long."""
    line, deadline = bytearray(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        line += file.read() if file.tell() else file.read(1)  # The first line is empty.
        if line.endswith(b"\n"):
            return bytes(line)
        require_alive(pid)
        time.sleep(PAUSE)
    return b""

"""Asking one process: leave a request, ring, and wait. `attach/protocol.py` describes the file."""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from typing import Any

from wakeloop.attach import protocol
from wakeloop.attach.protocol import FRAME, HEARD, NAME, TAKEN, Request
from wakeloop.system import processes
from wakeloop.system.files import CREATE_REMOVABLE, SHARED_FOLDERS
from wakeloop.trace.replay import replay

SECONDS_TO_HEAR = 1  # After this, try the second way to ring, or settle for a stack.
SECONDS_TO_TAKE = 5
SECONDS_TO_WORK = 120
PAUSE = 0.01
BETWEEN_RINGS = 0.2

SIGURG: int | None = getattr(signal, "SIGURG", None)
RING_SCRIPT = str(Path(protocol.__file__).with_name("ring.py"))
NOT_LISTENING = (
    "does not listen: it has WAKELOOP_ATTACH=0, handles SIGURG itself, imported wakeloop off its "
    "main thread, has another version of it, cannot see our /tmp, or is exiting"
)
NOT_ITS_USER = (
    "did not answer root. With no /proc its user is not known, and only that user can leave it a "
    "request: try `sudo -u USER`"
)

Answer = dict[str, Any]


class AttachError(Exception):
    """Its message follows "process N"."""


def ask(pid: int, seconds: float = 0, limit: int = 1) -> Answer:
    """The process's answer, or {"blocked": frames} if its main thread cannot start on one."""
    require_running(pid)
    if processes.has_imported_wakeloop(pid) is False:
        raise AttachError("has not imported wakeloop")
    with ExitStack() as until_answered:
        with ExitStack() as until_taken:
            file = leave_request(pid, seconds, limit, until_taken, until_answered)
            exchange = Exchange(pid, file)
            exchange.ring_until_taken()
        if not exchange.is_taken:
            return {"blocked": exchange.frames[::-1]}
        answer = exchange.wait_for_answer(seconds + SECONDS_TO_WORK)
    if "error" in answer:
        raise AttachError(answer["error"])
    return (
        {"trace": replay(answer["recording"], exchange.rows)} if "recording" in answer else answer
    )


def require_running(pid: int) -> None:
    if not processes.is_running(pid):
        raise AttachError("is not running")


def leave_request(
    pid: int, seconds: float, limit: int, until_taken: ExitStack, until_answered: ExitStack
) -> FileIO:
    """In a file that only the process's user can open. The first stack removes its name."""
    user = processes.user_of(pid)
    if user is not None and os.geteuid() not in (user, 0):
        raise AttachError("belongs to another user")
    name, problems = f"{NAME}{processes.own_id_of(pid)}", []
    for folder in SHARED_FOLDERS:
        try:
            where, path = None, os.path.join(folder, name)
            if processes.HAS_PROC:
                where, path = processes.folder_as_seen_by(pid, folder), name
                until_answered.callback(os.close, where)
            file = until_answered.enter_context(FileIO(create_when_free(path, where), "r+"))
            until_taken.callback(remove, path, where)
            if user not in (None, os.fstat(file.fileno()).st_uid):
                os.fchown(file.fileno(), user or 0, -1)
            file.write(Request(time.time() + SECONDS_TO_TAKE, seconds, limit).encode())
            return file
        except OSError as error:
            problems.append(f"{os.path.join(folder, name)}: {error.strerror}")
    raise AttachError(f"cannot be left a request: {'; '.join(problems)}")


def create_when_free(path: str, folder: int | None) -> int:
    """Another command may be using the name, or may have been killed and left its file."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL | CREATE_REMOVABLE
    deadline = time.monotonic() + SECONDS_TO_TAKE + 1
    while time.monotonic() < deadline:
        with contextlib.suppress(FileExistsError):
            return os.open(path, flags, 0o600, dir_fd=folder)
        with contextlib.suppress(FileNotFoundError):
            if time.time() - os.lstat(path, dir_fd=folder).st_mtime > SECONDS_TO_TAKE:
                os.unlink(path, dir_fd=folder)
        time.sleep(PAUSE)
    return os.open(path, flags, 0o600, dir_fd=folder)


def remove(path: str, folder: int | None) -> None:
    with contextlib.suppress(OSError):  # A name that is left is removed by the next command.
        os.unlink(path, dir_fd=folder)


class Exchange:
    """What the process has written in the file so far."""

    def __init__(self, pid: int, file: FileIO) -> None:
        self.pid, self.file, self.unread = pid, file, bytearray()
        self.times_heard, self.is_taken = 0, False
        self.frames: list[dict[str, Any]] = []
        self.rows: list[list[Any]] = []
        self.answer: Answer | None = None

    def ring_until_taken(self) -> None:
        """Returns too if the process has written only its stack."""
        rings, last_ring, has_tried_debugger = int(self.send_signal()), 0.0, False
        for elapsed in self.watch(SECONDS_TO_TAKE):
            if self.is_taken or (self.frames and elapsed > SECONDS_TO_HEAR):
                return
            # A ring that our handler did not hear went to the program's, so send no more.
            if 0 < rings <= self.times_heard and elapsed > last_ring + BETWEEN_RINGS:
                rings, last_ring = rings + self.send_signal(), elapsed
            is_unheard = not self.times_heard and (not rings or elapsed > SECONDS_TO_HEAR)
            if is_unheard and not has_tried_debugger:
                has_tried_debugger = True
                if not self.ring_as_debugger() and not rings:
                    break
        if self.times_heard:
            raise AttachError(
                f"did not answer in {SECONDS_TO_TAKE} s: a call holds the GIL, or no thread can "
                "be started"
            )
        require_running(self.pid)
        if processes.is_out_of_descriptors(self.pid):
            raise AttachError("has no descriptor left to read a request: it may be leaking them")
        if SIGURG and not processes.HAS_PROC and os.geteuid() == 0:
            raise AttachError(NOT_ITS_USER)
        raise AttachError(NOT_LISTENING if SIGURG else "needs Python 3.14 and the right to debug")

    def send_signal(self) -> bool:
        if SIGURG is None or processes.handles(self.pid, SIGURG) is False:
            return False
        try:
            os.kill(self.pid, SIGURG)
        except OSError as error:
            raise AttachError(f"cannot be signalled: {error.strerror}") from None
        return True

    def ring_as_debugger(self) -> bool:
        if not (remote_exec := getattr(sys, "remote_exec", None)):
            return False
        try:
            remote_exec(self.pid, RING_SCRIPT)
        except (OSError, RuntimeError):  # It runs another Python, or we may not debug it.
            return False
        return True

    def wait_for_answer(self, seconds: float) -> Answer:
        for _ in self.watch(seconds):
            if self.answer is not None:
                return self.answer
            if not os.fstat(self.file.fileno()).st_size:
                raise AttachError("has no room for its answer in its temporary folder")
        raise AttachError("did not finish its answer")

    def watch(self, seconds: float) -> Iterator[float]:
        """Keep reading for that long. Yields the time gone by, after each read."""
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            is_running = processes.is_running(self.pid)  # First: it may answer and then exit.
            self.file.seek(0, os.SEEK_CUR)  # A C library may remember that it has met the end.
            self.unread += self.file.readall()
            if (end := self.unread.rfind(b"\n")) >= 0:
                for line in bytes(self.unread[:end]).split(b"\n"):
                    self.read_line(line)
                del self.unread[: end + 1]
            yield elapsed
            if not is_running:
                raise AttachError("exited before it had answered")
            time.sleep(PAUSE)

    def read_line(self, line: bytes) -> None:
        if line == HEARD:
            self.times_heard, self.frames = self.times_heard + 1, []
        elif line.startswith(FRAME):
            words = [word.decode("unicode_escape", "replace") for word in line.split(b" ")]
            _, number, function, file = [*words, ""][:4]  # A very long line is cut short.
            self.frames.append({"file": file, "line": int(number), "function": function})
        elif line.startswith(TAKEN):
            self.is_taken = True
        elif line.startswith(b"["):
            self.rows += json.loads(line)
        elif line.startswith(b"{"):
            self.answer = json.loads(line)

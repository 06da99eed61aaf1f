"""The file through which the command asks a service, and the service answers.

The command makes the file, for the service's user alone, and sends SIGURG. Lines are only appended:

    wakeloop 2 EXPIRES SECONDS LIMIT    the command   the request
    heard                               doorbell.h    for each signal
    frame LINE FUNCTION FILE            doorbell.h    the stuck main thread's, innermost first
    taken THREAD TIME                   this file     the first thread to write this will answer
    [...]                               answer.py     some of a recording's rows, in JSON
    {...}                               answer.py     the rest of the answer
"""

import _thread
import contextlib
import os
import stat
import time
from collections.abc import Callable
from io import FileIO
from typing import NamedTuple, Self

from wakeloop.system.files import SHARED_FOLDERS, is_private, open_to_append

NAME = ".wakeloop-"  # The process's id follows.
PATHS = tuple(os.path.join(folder, NAME) for folder in SHARED_FOLDERS)

HEADING, HEARD, FRAME, TAKEN = b"wakeloop 2 ", b"heard", b"frame ", b"taken "
LARGEST_FILE = 1 << 20  # Before the answer.
LONGEST_RECORDING = 3600


class Request(NamedTuple):
    expires: float
    """By `time.time()`. A command that was killed leaves its request behind."""
    seconds: float = 0
    """How long to record, or 0 for a report."""
    limit: int = 1

    def encode(self) -> bytes:
        return HEADING + f"{self.expires} {self.seconds} {self.limit}\n".encode()

    @classmethod
    def decode(cls, line: bytes) -> Self | None:
        """None unless the line is a whole request that is still in time."""
        try:
            expires, seconds, limit = line.removeprefix(HEADING).split()
            request = cls(float(expires), float(seconds), int(limit))
        except ValueError:
            return None
        is_in_range = request.expires > time.time() and 0 <= request.seconds <= LONGEST_RECORDING
        return request if line.startswith(HEADING) and is_in_range else None


def answer_requests(write_answer: Callable[[FileIO, Request], None]) -> None:
    for path in PATHS:
        # There may be no request, or no room for the answer. The service must not hear of either.
        with (
            contextlib.suppress(OSError),
            FileIO(f"{path}{os.getpid()}", "r+", opener=open_to_append) as file,
        ):
            try:
                if request := take_request(file):
                    write_answer(file, request)
            except Exception as error:  # Its message could hold the program's data.
                write_line(file, f'{{"error": "could not answer: {type(error).__name__}"}}')


def take_request(file: FileIO) -> Request | None:
    """The file's request, unless it is not to be obeyed or another thread has taken it."""
    request = Request.decode(read_lines(file)[0]) if is_trusted(os.fstat(file.fileno())) else None
    if request is None:
        return None
    claim = TAKEN + f"{_thread.get_ident()} {time.monotonic_ns()}".encode()
    file.write(claim + b"\n")
    claims = [line for line in read_lines(file) if line.startswith(TAKEN)]
    return request if claims[:1] == [claim] else None


def is_trusted(file: os.stat_result) -> bool:
    """Whether only this process's user, or root, can have written the file or can read it."""
    is_plain = stat.S_ISREG(file.st_mode) and file.st_nlink == 1
    return is_plain and file.st_size <= LARGEST_FILE and is_private(file)


def read_lines(file: FileIO) -> list[bytes]:
    file.seek(0)
    return file.read(2 * LARGEST_FILE).split(b"\n")


def write_line(file: FileIO, text: str) -> None:
    """If the disk is full, the file is emptied and closed. That frees the room, and says so."""
    line = f"{text}\n".encode()
    with contextlib.suppress(OSError):
        if file.closed or file.write(line) == len(line):
            return
    with file:
        file.truncate(0)

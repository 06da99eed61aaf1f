"""`wakeloop trace`: a recording of the program's process, written as it ends."""

import atexit
import errno
import os
import shlex
import signal

from wakeloop.cli.launch import Program
from wakeloop.cli.startup.wakeloop_hooks import reported, tell
from wakeloop.observe.words import printable
from wakeloop.system.commands import ENDING_SIGNALS
from wakeloop.system.forks import handled_signals, register_at_fork
from wakeloop.trace.recording import record
from wakeloop.trace.text import summary

NOTHING_RAN = (
    "wakeloop trace: no wakeloop loop ran in this process, and child processes are not recorded: "
    "run the program with no workers, or call wakeloop.trace.record() in one\n"
)


def record_until_exit(program: Program, output: str | None, limit: int) -> None:
    """Start a recording that is written however the process ends. OSError if it could not be."""
    recording = record(limit=limit, title=shlex.join(program.words()))
    # The program may change directory.
    path = None if output is None else os.path.abspath(output)
    if path is not None:
        if os.path.realpath(path) == os.path.realpath(program.target):
            raise OSError(errno.EEXIST, "it is the script itself")
        open(path, "a").close()
    process = os.getpid()

    def write() -> None:
        if os.getpid() != process:  # A forked child must not write over its parent's.
            return
        recording.__exit__()
        if not recording.events and not reported:
            tell(NOTHING_RAN)
        if path is None:
            tell(str(recording))
            return
        try:
            recording.save(path)
            outcome = f"wrote {output}: {summary(recording._read())}"
        except OSError as error:
            outcome = f"cannot write {output!r}: {error.strerror}"
        tell(f"wakeloop trace: {printable(outcome)}\n")

    def write_and_die(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            write()
        finally:
            signal.raise_signal(number)

    def leave_child_alone() -> None:
        """With a handler in Python, a child would outlive `terminate()` while it is in a C call."""
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) is write_and_die:
                signal.signal(number, signal.SIG_DFL)
        recording.__exit__()

    # Registered first, it runs last: after the program's own threads and exit handlers.
    atexit.register(write)
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, write_and_die)
    handled_signals.append(lambda: ENDING_SIGNALS)
    register_at_fork(after_in_child=leave_child_alone)
    recording.__enter__()

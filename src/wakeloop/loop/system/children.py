"""Starting, signalling and reaping a child process."""

import contextlib
import logging
import os
import signal
import subprocess
import sys

__all__ = ["KILL", "launching", "reap", "signal_child"]

# `launching` is the module whose `Popen` to call. A program's tests may replace that class.
if sys.platform == "win32":
    from asyncio import windows_utils as launching  # Its pipes can report to a completion port.

    KILL = signal.SIGTERM

    def signal_child(child: subprocess.Popen[bytes], number: int) -> None:
        child.send_signal(number)

    def reap(child: subprocess.Popen[bytes]) -> int:
        return child.wait()

else:
    import subprocess as launching

    KILL = signal.SIGKILL

    def signal_child(child: subprocess.Popen[bytes], number: int) -> None:
        """`Popen.send_signal` would reap the child behind its watcher's back."""
        if child.returncode is None:  # Once it is reaped, its number may be another's.
            with contextlib.suppress(ProcessLookupError):
                os.kill(child.pid, number)

    def reap(child: subprocess.Popen[bytes]) -> int:
        """Wait for the child's return code. `Popen.wait` would report a lost one as a success."""
        if child.returncode is None:
            with contextlib.suppress(ChildProcessError):
                child.returncode = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
        if child.returncode is None:
            logging.getLogger("asyncio").warning(
                "child process %d was reaped elsewhere: reporting returncode 255", child.pid
            )
            child.returncode = 255
        return child.returncode

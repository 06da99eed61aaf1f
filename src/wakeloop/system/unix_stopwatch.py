"""Runs a command, and prints its status, and the times and peak memory of all its processes.

A child's peak memory starts from its parent's. So `compare` measures through this small process,
and not from its own, which would hide any program that is smaller. SIGTERM ends the command.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
SECONDS_BETWEEN_LOOKS = 0.05


class MemoryWatch:
    """The most that the command's processes held together. The kernel keeps only each one's.

    The figure is sampled, and a page that processes share counts once for each of them.
    """

    def __init__(self) -> None:
        self.peak = 0
        self.seen: dict[str, int] = {}

    def look(self, *_: object) -> None:
        pages = pages_below(str(os.getpid()))
        # Until it calls exec, a new process shows its parent's memory as its own.
        settled = sum(pages[process] for process in pages.keys() & self.seen.keys())
        self.peak, self.seen = max(self.peak, settled * resource.getpagesize()), pages
        signal.setitimer(signal.ITIMER_REAL, SECONDS_BETWEEN_LOOKS)


def pages_below(parent: str) -> dict[str, int]:
    """The resident pages of each descendant. Any of them may end while it is being read."""
    pages = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):
            for child in words_in(f"/proc/{parent}/task/{thread}/children"):
                pages[child] = sum(map(int, words_in(f"/proc/{child}/statm")[1:2]))
                pages |= pages_below(child)
    return pages


def words_in(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read().split()
    return []


def end_group(leader: int) -> None:
    """Nothing that one run started may go on into the next."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def main(output: str, *command: str) -> None:
    memory = MemoryWatch()
    if sys.platform == "linux":
        # A process counts only once it is waited for, and nothing waits for a fork server.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    redirect = [(os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT, 0o600)]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    start = time.perf_counter()
    child = os.posix_spawn(
        command[0], command, os.environ, file_actions=redirect, setpgroup=0, setsigmask=mask
    )
    signal.signal(signal.SIGTERM, lambda *_: end_group(child))
    signal.signal(signal.SIGALRM, memory.look)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    memory.look()
    while (ended := os.wait())[0] != child:
        pass
    wall = time.perf_counter() - start
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])

    end_group(child)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child, 0)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = max(memory.peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    print(os.waitstatus_to_exitcode(ended[1]), wall, usage.ru_utime + usage.ru_stime, peak)


if __name__ == "__main__":
    main(*sys.argv[1:])

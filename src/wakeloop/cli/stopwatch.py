"""Runs a command with its output discarded, and prints its status, times and peak memory.

A child's peak memory starts from its parent's. So `compare` measures through this small process,
and not from its own, which would hide any program that is smaller.
"""

import os
import sys
import time


def main(command: list[str]) -> None:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    wall = time.perf_counter() - start
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(os.waitstatus_to_exitcode(status), wall, usage.ru_utime + usage.ru_stime, peak)


if __name__ == "__main__":
    main(sys.argv[1:])

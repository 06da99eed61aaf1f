"""The dump's part on the whole process: its descriptors, and the threads that are not idle."""

import os
import sys
import threading
from collections import defaultdict

from wakeloop.ffi.frames import stacks_of
from wakeloop.observe.probe import count_descriptors, library_of
from wakeloop.observe.stacks import Stack, calls_in, describe_stack, without_reporters
from wakeloop.observe.watchdog import executor_threads
from wakeloop.observe.words import count, first_few, printable

# The library and function in which each pool's threads wait for a job.
WAITS_FOR_A_JOB = {
    ("wakeloop", "Jobs.take"),
    ("concurrent", "_worker"),
    ("anyio", "WorkerThread.run"),
    ("trio", "WorkerThread._work"),
    ("multiprocessing", "worker"),
}


def descriptors() -> dict[str, int] | None:
    """How many are open, and how many may be. None where the system does not tell."""
    if not (opened := count_descriptors()):
        return None
    limit = os.sysconf("SC_OPEN_MAX")
    return {"open": limit if opened < 0 else opened, "limit": limit}


def describe_descriptors(numbers: dict[str, int] | None) -> str:
    return "{open:,} descriptors are open, of {limit:,}.\n".format(**numbers) if numbers else ""


def describe_threads() -> str:
    """Like threads are one entry. An executor's thread is shown only while it runs a callback."""
    frames = sys._current_frames()
    frames.pop(threading.get_ident(), None)
    stacks = dict(zip(frames, stacks_of(list(frames.values())), strict=True))
    for thread in executor_threads():
        _, _, task, stack = thread.step_so_far() or (0, 0, None, ())
        stacks[thread.ident] = tuple(stack) if task is None else ()
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    alike: defaultdict[Stack, list[str]] = defaultdict(list)
    for ident, whole_stack in stacks.items():
        if not is_idle(stack := without_reporters(whole_stack)):
            alike[stack].append(names.get(ident, str(ident)))
    lines = [describe_exit()] if any(map(is_exiting, stacks.values())) else []
    if alike:
        lines.append(f"{count(sum(map(len, alike.values())), 'thread')} at work")
    for stack, threads in sorted(alike.items(), key=lambda entry: -len(entry[1])):
        title = f"{len(threads):,} threads ({first_few(list(dict.fromkeys(threads)))})"
        lines += ["", printable(title if len(threads) > 1 else f"Thread {threads[0]}") + ":"]
        lines += describe_stack(calls_in(stack))
    return "".join(f"{line}\n" for line in lines)


def is_idle(stack: Stack) -> bool:
    for code, _ in reversed(stack):
        if (library := library_of(code.co_filename)) not in ("threading", "queue"):
            return (library, code.co_qualname) in WAITS_FOR_A_JOB
    return True


def is_exiting(stack: Stack) -> bool:
    calls = [(library_of(code.co_filename), code.co_name) for code, _ in stack[:1]]
    return calls == [("threading", "_shutdown")]


def describe_exit() -> str:
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    names = first_few([thread.name for thread in others if not thread.daemon])
    return printable(f"The program has ended, and its exit is waiting for these threads: {names}")

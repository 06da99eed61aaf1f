"""Futures and helpers that many tests share."""

import contextlib
import itertools
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
from collections import Counter
from pathlib import Path

from lacks import SLOWDOWN

import wakeloop as wl
from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.observe.probe import counters_of
from wakeloop.runtime.runtime import executor_is_running, require_executor

ROOT = Path(__file__).parents[2]
PATIENCE = 30  # Seconds to wait for what should come at once.
TURNS_TO_SETTLE = 100
PYTHON_CODE = (sys.executable, "-I", "-S", "-c")  # A child that starts quickly, on any platform.
KILLED = -signal.SIGKILL if hasattr(signal, "SIGKILL") else 1  # The return code after `kill()`.


class Gate(wl.Future):
    """Pending until any thread opens it. It counts its polls and closes."""

    def __init__(self):
        self.outcome = wl.PENDING
        self.waker = None
        self.polls = self.closes = 0
        self.polled = threading.Event()

    def poll(self, cx):
        self.polls += 1
        self.waker = cx.waker
        outcome = self.outcome
        self.polled.set()
        return outcome

    def open(self, value=None):
        self.outcome = wl.Ready(value)
        if waker := self.waker:
            waker.wake()

    def open_from_a_thread(self, value=None):
        """Open it once it has been polled."""
        thread = threading.Thread(target=lambda: self.polled.wait(30) and self.open(value))
        thread.start()
        return self

    def close(self):
        self.closes += 1


def counting_waker():
    """A waker with a vtable of its own, and a count of the calls to each slot."""
    calls = Counter()

    def clone(data):
        calls["clone"] += 1
        return wl.RawWaker(data, vtable)

    def slot(name):
        return lambda data: calls.update([name])

    vtable = wl.RawWakerVTable(clone, slot("wake"), slot("wake_by_ref"), slot("drop"))
    return wl.Waker.from_raw(wl.RawWaker(object(), vtable)), calls


async def pass_turns(count):
    for _ in range(count):
        await wl.yield_now()


settling = []


async def settle():
    """Yield until no other task is ready. It fails if one is spinning."""
    loop = running_loop()
    if not executor_is_running() and not hasattr(loop, "_ready"):  # uvloop hides its queue.
        return await pass_turns(TURNS_TO_SETTLE)
    deadline = time.monotonic() + PATIENCE
    settling.append(None)
    try:
        for turn in itertools.count():
            await wl.yield_now()
            # Tasks that settle at once keep each other busy, so in the end they do not count.
            if count_ready() <= (len(settling) - 1 if turn > TURNS_TO_SETTLE else 0):
                return
            if turn > TURNS_TO_SETTLE:  # What is left may be another thread's, which needs the GIL.
                time.sleep(0.001)
                assert time.monotonic() < deadline, "the tasks never settled"
    finally:
        settling.pop()


def count_ready():
    if executor_is_running():
        return counters_of(require_executor("settle()"))[1]["queued"]
    return len(running_loop()._ready)


def run_script(source, *options):
    """Run a program in a new interpreter, so that a crash fails one test. Returns its output."""
    command = [sys.executable, *options, "-c", textwrap.dedent(source)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100 * SLOWDOWN)
    assert result.returncode == 0, f"status {result.returncode}\n{result.stderr[-3000:]}"
    return result.stdout


@contextlib.contextmanager
def descriptor_limit(count):
    """Windows has no such limit, and so needs none raised."""
    try:
        import resource
    except ImportError:
        yield
        return
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def without_slow_steps(errors):
    """In debug mode a loop logs each step that a busy or emulated machine has made slow."""
    return errors and re.sub(r"(?m)^Executing <.* took [\d.]+ seconds\n", "", errors)


def programs_in(page):
    """The page's blocks of Python that run an executor."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    return [block for block in blocks if "wl.run(" in block]

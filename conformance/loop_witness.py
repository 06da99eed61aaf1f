"""Notes each loop that runs, on any thread, in the tests' process or in a Python child of it.

asyncio's loop, uvloop's and ours all announce themselves through `asyncio._set_running_loop`.
A child that ignores PYTHONPATH, or is given an empty environment, is neither switched nor seen.
"""

import asyncio
import os
import sys
import threading
from collections import deque
from pathlib import Path

# A sighting is one of these two, or the name of another loop's class.
OUR_LOOP = "our loop"
OUR_TYPE = "our task or future"

CHILD_LOG = "CONFORMANCE_CHILD_LOG"

sightings: deque[str] = deque()
other_loops_by_thread: dict[int, str] = {}
collecting_pid = None
set_running_loop = asyncio.events._set_running_loop


def install() -> None:
    if asyncio._set_running_loop is announce:
        return
    if "uvloop" in sys.modules:
        raise RuntimeError("uvloop was imported before the witness, so its loops would go unseen")
    asyncio._set_running_loop = asyncio.events._set_running_loop = announce


def announce(loop: asyncio.AbstractEventLoop | None) -> None:
    set_running_loop(loop)
    if stopped := other_loops_by_thread.pop(threading.get_ident(), None):
        note(stopped)
    if is_ours(loop):
        note(OUR_LOOP)
    elif loop is not None:
        name = f"{type(loop).__module__}.{type(loop).__qualname__}"
        other_loops_by_thread[threading.get_ident()] = name
        note(name)


def is_ours(loop: object) -> bool:
    # No import: a child that lacks wakeloop must be watched all the same.
    return isinstance(loop, getattr(sys.modules.get("wakeloop.loop.event_loop"), "EventLoop", ()))


def note(sighting: str) -> None:
    if os.getpid() == collecting_pid:
        sightings.append(sighting)
    else:
        with open(os.environ[CHILD_LOG], "a") as log:
            log.write(f"{sighting}\n")


class Collector:
    """Gathers this process's sightings, and those that its children write to `child_log`."""

    def __init__(self, child_log: Path) -> None:
        global collecting_pid
        collecting_pid = os.getpid()
        os.environ[CHILD_LOG] = str(child_log)
        child_log.touch()
        self.child_log = child_log.open()

    def take(self) -> set[str]:
        """What was seen since the last call, and any other loop that is still running."""
        seen = {*self.child_log.read().splitlines(), *other_loops_by_thread.copy().values()}
        while sightings:
            seen.add(sightings.popleft())
        return seen

    def close(self) -> None:
        self.child_log.close()


def other_loops(seen: set[str]) -> list[str]:
    return sorted(seen - {OUR_LOOP, OUR_TYPE})

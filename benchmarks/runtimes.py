"""The runtimes that can race on this Python, and how to run a job on each."""

import asyncio
import contextlib
import importlib
import importlib.util

# "wakeloop" runs the same asyncio code as its peers. NATIVE runs the job in wakeloop's own API.
NATIVE = "wakeloop native"


def installed(*names):
    return [name for name in names if importlib.util.find_spec(name.split()[0])]


LOOPS = installed("asyncio", "uvloop", "rloop", "zuvloop", "wakeloop")
EVERY_RUNTIME = installed("trio", *LOOPS, NATIVE)


def loop_factory(runtime):
    return importlib.import_module(runtime.split()[0]).new_event_loop


@contextlib.contextmanager
def running(runtime):
    """Gives a function that runs an async function, each time on the same loop."""
    if runtime == "trio":
        yield importlib.import_module("trio").run
    else:
        with asyncio.Runner(loop_factory=loop_factory(runtime)) as runner:
            yield lambda job: runner.run(job())

"""The runtimes that race, and how to start each."""

import asyncio
import contextlib
import importlib.util
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

HOST = "127.0.0.1"

# "wakeloop" runs the same asyncio code as its peers. NATIVE runs the job in wakeloop's own API.
NATIVE = "wakeloop native"
CORKED = "wakeloop corked"
WITH_ON_STALL = "wakeloop with `on_stall`"
WITH_STOCK_TASKS = "wakeloop with asyncio's tasks"
RECORDING = "wakeloop recording"
TOKIO = "Tokio"

# These hand each write to the kernel at once. zuvloop keeps writes until the turn ends.
PROMPT_PEERS = ("asyncio", "uvloop", "aiofastnet", "rloop")
PYTHON_PEERS = (*PROMPT_PEERS, "zuvloop", "trio", "tonio")
WATCHED = (WITH_ON_STALL, WITH_STOCK_TASKS, RECORDING)

SETTINGS = {CORKED: {"WAKELOOP_FLUSHER": "all"}, WITH_STOCK_TASKS: {"WAKELOOP_TASKS": "asyncio"}}


def package_of(runtime: str) -> str:
    return runtime.split()[0]


def is_installed(runtime: str) -> bool:
    return runtime == TOKIO or importlib.util.find_spec(package_of(runtime)) is not None


def environment_for(runtime: str) -> dict[str, str]:
    """For a new process. The shell's own settings of wakeloop would change what is measured."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("WAKELOOP_")}
    return kept | SETTINGS.get(runtime, {})


def loop_factory(runtime: str) -> Callable[[], asyncio.AbstractEventLoop]:
    package = importlib.import_module(package_of(runtime))
    if runtime == "aiofastnet":  # It replaces a loop's stream transports, and nothing else.
        return package.loop_factory(loop_factory("uvloop"))
    return package.new_event_loop


def watching(runtime: str) -> contextlib.AbstractContextManager[Any]:
    if runtime == WITH_ON_STALL:
        return importlib.import_module("wakeloop").on_stall(0.1, repr)
    if runtime == RECORDING:
        return importlib.import_module("wakeloop").trace.record()
    return contextlib.nullcontext()


@contextlib.contextmanager
def started(runtime: str, workers: int = 0) -> Iterator[Callable[[Any], Any]]:
    """Gives a function that runs a coroutine, on the same loop each time.

    A loop watches one idle socket, as a real program's does, so each turn must ask for I/O.
    """
    if workers:
        with importlib.import_module("wakeloop").Executor(workers=workers) as executor:
            yield executor.block_on
        return
    with (
        watching(runtime),
        socket.create_server((HOST, 0)) as idle,
        asyncio.Runner(loop_factory=loop_factory(runtime)) as runner,
    ):
        runner.get_loop().add_reader(idle.fileno(), print)
        yield runner.run
        runner.get_loop().remove_reader(idle.fileno())


def run_on(runtime: str, main: Callable[[], Awaitable[Any]], workers: int = 0) -> Any:
    if runtime == "trio":
        return importlib.import_module("trio").run(main)
    if runtime == "tonio":
        return importlib.import_module("tonio.colored").run(main(), threads=workers)
    with started(runtime, workers) as run:
        return run(main())

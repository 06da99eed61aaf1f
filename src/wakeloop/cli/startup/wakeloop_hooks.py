"""What the command changes in each process: asyncio's loop, a watch for other loops, and SIGUSR1.

A child may be any Python from 3.8, with or without wakeloop, and may never use asyncio. So this
imports next to nothing, and loads a loop only when one is asked for.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import importlib
import os
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LOOP, RECEIPT = "WAKELOOP_COMMAND_LOOP", "WAKELOOP_COMMAND_RECEIPT"
RAN = "ran"

CURES = {
    "uvicorn": "leave uvicorn's loop option at auto",
    "hypercorn": "give hypercorn --worker-class asyncio",
    "granian": "give granian --loop asyncio",
    "sanic": "set SANIC_USE_UVLOOP=false",
}
GENERAL_CURE = "have it call asyncio.run with no loop_factory or policy of its own"

reported: set[str] = set()


def environment(loop: str, receipt: str = "") -> dict[str, str]:
    """The variables that have a new Python call `install` with these arguments."""
    folders = [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), LOOP: loop, RECEIPT: receipt}


def install_from_environment() -> None:
    loop, receipt = os.environ.get(LOOP), os.environ.get(RECEIPT, "")
    # A Python without wakeloop is left as it is, unless it is being timed.
    if loop and (receipt or is_installed(loop)):
        install(loop, receipt)


def is_installed(module: str) -> bool:
    """As `importlib.util.find_spec`, which would import a dozen modules ahead of the program's."""
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    return any(finder.find_spec(module, None) for finder in finders)


def install(loop: str, receipt: str = "") -> None:
    """Have asyncio's loops made by the module `loop`.

    The file `receipt` gains a line for each kind of loop that runs: RAN, or what ran instead.
    With no receipt, another loop is reported on stderr, and SIGUSR1 prints a dump.
    """
    switch = Switch(loop, receipt)
    if "asyncio" in sys.modules:
        switch.apply(sys.modules["asyncio"])
    sys.meta_path.insert(0, switch)
    if not receipt and hasattr(_signal, "SIGUSR1"):
        dump_on(_signal.SIGUSR1)


class Switch:
    """Puts asyncio on one loop. As an import hook, it waits for asyncio and for uvicorn."""

    def __init__(self, loop: str, receipt: str) -> None:
        self.loop = loop
        self.receipt = receipt
        self.made: set[type] = set()

    def find_spec(self, name: str, path: Any = None, *_: object, **__: object) -> ModuleSpec | None:
        changes = {"asyncio": self.apply, "uvicorn.loops.auto": leave_choice_to_asyncio}
        spec: Any = PathFinder.find_spec(name, path) if name in changes else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_apply(module: Any) -> None:
            execute(module)
            if module.__name__ == name:  # A zip file's modules share one loader.
                changes[name](module)

        spec.loader.exec_module = execute_and_apply
        return spec  # type: ignore[no-any-return]

    def apply(self, asyncio: Any) -> None:
        # Every kind of loop calls this as it starts. One command may run inside another.
        set_running = getattr(asyncio._set_running_loop, "original", asyncio._set_running_loop)

        def watch(loop: object) -> None:
            if loop is not None:
                self.note_running(type(loop))
            set_running(loop)

        vars(watch)["original"] = set_running
        asyncio._set_running_loop = asyncio.events._set_running_loop = watch

        def new_event_loop(*_: object) -> object:
            return self.new_loop(getattr(asyncio, "ProactorEventLoop", asyncio.SelectorEventLoop))

        if not hasattr(asyncio, "set_event_loop_policy"):  # Python 3.16 has no policies.
            asyncio.new_event_loop = asyncio.events.new_event_loop = new_event_loop
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            default = type(asyncio.get_event_loop_policy())
            methods = {"new_event_loop": new_event_loop}
            asyncio.set_event_loop_policy(type("Policy", (default,), methods)())

    def new_loop(self, stock: Callable[[], object]) -> object:
        try:
            module = None if self.loop == "asyncio" else importlib.import_module(self.loop)
        except ImportError as error:
            self.report(f"{sys.executable} cannot import {self.loop}: {error}")
            module = None
        loop = module.new_event_loop() if module else stock()
        self.made.add(type(loop))
        return loop

    def note_running(self, kind: type) -> None:
        # Every loop inherits from asyncio's classes, so for asyncio that proves nothing.
        family = [kind] if self.loop == "asyncio" else kind.__mro__
        if kind in self.made or self.loop in (package_of(each.__module__) for each in family):
            if self.receipt:
                self.report(RAN)
        else:
            problem = f"the program ran a loop of its own choice, {kind.__module__}.{kind.__name__}"
            self.report(f"{problem}, in place of {self.loop}: {cure()}")

    def report(self, line: str) -> None:
        if line in reported:
            return
        reported.add(line)
        if self.receipt:
            write(self.receipt, "a", "utf-8", f"{line}\n")
        else:
            tell(f"wakeloop: {line}\n")


def leave_choice_to_asyncio(auto: Any) -> None:
    """uvicorn would take any faster loop that is installed. Before 0.36 it did so by a policy."""
    auto.auto_loop_factory = lambda use_subprocess=False: sys.modules["asyncio"].new_event_loop
    auto.auto_loop_setup = lambda use_subprocess=False: None


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def cure() -> str:
    """For the server that is starting a loop on this thread."""
    frame: Any = sys._getframe()
    while frame and package_of(frame.f_globals.get("__name__")) not in CURES:
        frame = frame.f_back
    return CURES[package_of(frame.f_globals["__name__"])] if frame else GENERAL_CURE


def write(file: str | int, mode: str, encoding: str | None, text: str) -> None:
    try:
        with open(file, mode, -1, encoding, "backslashreplace", closefd=file != 2) as stream:
            stream.write(text)
    except OSError:
        pass


def tell(text: str) -> None:
    """Write to the real stderr: the program may have replaced `sys.stderr`, or be inside it."""
    # Not "a", which seeks: Windows may refuse that for a pipe.
    write(2, "w", getattr(sys.__stderr__, "encoding", None), text)


def dump_on(number: int) -> None:
    """The program starts later, so a handler of its own replaces this one."""
    try:
        if _signal.getsignal(number) == _signal.SIG_DFL:
            _signal.signal(number, print_dump)
    except ValueError:  # Only the main interpreter handles signals.
        pass


def print_dump(*_: object) -> None:
    dump = getattr(sys.modules.get("wakeloop"), "dump", None)
    tell(dump() if dump else "No wakeloop executor has a task.\n")

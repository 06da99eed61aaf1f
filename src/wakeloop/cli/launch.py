"""Running a program as `python` would."""

import builtins
import io
import os
import pkgutil
import runpy
import shutil
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from os.path import realpath
from types import CodeType, ModuleType, TracebackType
from typing import Any

from wakeloop.system.commands import path_as_python_gives


class Program:
    """What would follow `python` on a command line."""

    def __init__(self, target: str, arguments: list[str], is_module: bool) -> None:
        self.target = target if is_module or os.path.exists(target) else script_on_path(target)
        self.arguments, self.is_module = arguments, is_module

    def words(self) -> list[str]:
        return [*["-m"] * self.is_module, self.target, *self.arguments]

    def is_archive(self) -> bool:
        """Whether it is a directory or a zip file, which is run by its `__main__.py`."""
        return not self.is_module and pkgutil.get_importer(self.target) is not None

    def set_path(self) -> None:
        """Put the program's directory first on `sys.path`, in place of the command's."""
        if not sys.flags.safe_path:
            del sys.path[0]
        if self.is_archive():
            sys.path.insert(0, os.path.abspath(self.target))
        elif not sys.flags.safe_path:
            beside = os.path.dirname(realpath(self.target))
            sys.path.insert(0, os.getcwd() if self.is_module else beside)

    def run(self) -> None:
        """Run it as `__main__`. What it raises is for the interpreter to report and exit on."""
        # runpy's public functions put the old __main__ back afterwards, while the program's threads
        # and exit handlers still need theirs. This one is what the interpreter itself calls.
        run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main)["__builtins__"] = builtins
        forget_shadowed_modules()
        sys.argv = ["-m" if self.is_module else self.target, *self.arguments]
        try:
            if self.is_module:
                run_as_main(self.target)
            elif self.is_archive():
                run_as_main("__main__", alter_argv=False)
            else:
                path = path_as_python_gives(self.target)
                loader = SourceFileLoader("__main__", path)
                vars(main).update(__file__=path, __cached__=None, __loader__=loader)
                exec(load(path), vars(main))
        except BaseException as error:
            hide_our_frames(error)
            raise


def script_on_path(name: str) -> str:
    """The path of the command `name` if it is written in Python, and else `name`."""
    if (path := shutil.which(name, os.R_OK | os.X_OK)) is None:
        return name
    with open(path, "rb") as file:
        # If Python's path has a space, pip names it on the second line. On Windows it makes a zip.
        is_script = file.read(2) == b"#!" and b"python" in file.readline() + file.readline()
    return path if is_script or pkgutil.get_importer(path) else name


def forget_shadowed_modules() -> None:
    """A program's own `html.py` must win over the module of that name which we have imported."""
    shadowed = set()
    for name, module in list(sys.modules.items()):
        ours = getattr(module, "__spec__", None)
        if "." not in name and ours and ours.has_location:
            theirs = PathFinder.find_spec(name, sys.path[:1])
            if theirs and theirs.origin and realpath(theirs.origin) != realpath(ours.origin):
                shadowed.add(name)
    for name in list(sys.modules):
        if name.partition(".")[0] in shadowed:
            del sys.modules[name]


def load(path: str) -> CodeType:
    with io.open_code(path) as file:
        content = file.read()
    return pkgutil.read_code(io.BytesIO(content)) or compile(content, path, "exec")


def hide_our_frames(error: BaseException) -> None:
    """Have the uncaught `error` shown with only the frames that `python` would have had."""
    seen, errors = set(), list[BaseException | None]([error])
    while errors:
        if (each := errors.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = without_our_frames(each.__traceback__)
            errors += [each.__cause__, each.__context__]
            errors += each.exceptions if isinstance(each, BaseExceptionGroup) else ()

    # It gains more frames on its way out of the command.
    hook, traceback = sys.excepthook, error.__traceback__

    def report(kind: type[BaseException], value: BaseException, _: Any) -> None:
        sys.excepthook = hook
        hook(kind, value.with_traceback(traceback), traceback)

    if not isinstance(error, SystemExit):
        sys.excepthook = report


def without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback is not None:
        if not str(traceback.tb_frame.f_globals.get("__name__")).startswith("wakeloop."):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback

"""PyInstaller cannot see what a compiled module imports, so this names those modules for it."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent
STANDARD_MODULES = """
    _socket _thread asyncio atexit bisect collections collections.abc contextlib contextvars copy
    datetime enum errno functools gc heapq inspect itertools logging operator os queue reprlib
    select selectors signal site socket ssl subprocess sys threading traceback types typing
    warnings weakref
"""

hiddenimports = STANDARD_MODULES.split() + [
    ".".join([*path.parent.relative_to(PACKAGE.parent).parts, path.name.partition(".")[0]])
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".so", ".pyd")
    and not path.name.startswith("__")
    and not {"cli", "pyinstaller", "otel.py"}.intersection(path.relative_to(PACKAGE).parts)
]
datas = [
    (str(path), "wakeloop/trace/page")
    for path in (PACKAGE / "trace" / "page").iterdir()
    if path.suffix in (".html", ".css", ".js")
]

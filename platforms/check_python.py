"""Ends with one line if wakeloop cannot be built for this Python. Make and setup.py both run it."""

import sys
import sysconfig


def needed_python():
    """What to use in place of this Python, or None if it will do."""
    version = sys.version_info[:2]
    if sys.platform == "win32" and version < (3, 13):
        return "Python 3.13 or later on Windows, where an older clock moves in steps of 16 ms"
    if version < (3, 11):
        return "Python 3.11 or later"
    if sysconfig.get_config_var("Py_GIL_DISABLED") and version < (3, 14):
        return "Python 3.14 or later if it is free-threaded"
    return None


if needed_python():
    sys.exit(
        f"wakeloop needs {needed_python()}, and {sys.executable} is {sys.version.split()[0]}. "
        "Choose another, as in `make PYTHON=python3.14` or `python3.14 -m pip install .`"
    )

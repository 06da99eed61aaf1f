"""Installs the command's hooks as Python starts, and then gives way to the real `sitecustomize`.

Any Python may run this, even Python 2.
"""

import os
import sys

if __name__ == "sitecustomize":
    try:
        if sys.hexversion >= 0x03080000:
            __import__("wakeloop_hooks").install_from_environment()
    finally:
        sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

    _itself = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing holds.
    __import__("sitecustomize")  # If there is none, `site` expects the error.

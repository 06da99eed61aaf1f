"""The class of asyncio's, or of ours, that gives the loop its pipes."""

import sys

__all__ = ["SystemLoop"]

if sys.platform == "win32":
    from wakeloop.loop.system.windows_loop import WindowsLoop as SystemLoop
else:
    from asyncio import SelectorEventLoop as SystemLoop

"""The class of asyncio's, or of ours, that gives the loop its pipes."""

import sys
from asyncio import BaseEventLoop, SelectorEventLoop
from typing import Any

__all__ = ["SystemLoop"]

if sys.platform == "win32":
    from wakeloop.loop.system.windows_loop import WindowsLoop as SystemLoop
else:

    class SystemLoop(SelectorEventLoop):
        """It passes by nest_asyncio's patches of the default loop, which would never stop ours."""

        def run_forever(self) -> None:
            BaseEventLoop.run_forever(self)

        def run_until_complete(self, future: Any) -> Any:
            return BaseEventLoop.run_until_complete(self, future)

        def _check_running(self) -> None:
            BaseEventLoop._check_running(self)  # type: ignore[attr-defined]

"""A child process and its descendants, as one thing to end."""

import contextlib
import os
import signal
import sys
from typing import Any

__all__ = ["ProcessGroup"]

if sys.platform == "win32":
    from wakeloop.loop.system.windows_group import ProcessGroup
else:

    class ProcessGroup:
        @staticmethod
        def add_options(options: dict[str, Any]) -> dict[str, Any]:
            """A session too: in a background group, a child that read the terminal would stop."""
            if options.keys() & {"process_group", "start_new_session"}:
                raise ValueError("run_process() always gives the child a group and a session")
            return options | {"start_new_session": True}

        def __init__(self, leader: int) -> None:
            self.leader = leader

        def terminate(self) -> None:
            self.send(signal.SIGTERM)
            self.send(signal.SIGCONT)  # A stopped process could not clean up.

        def kill(self) -> None:
            self.send(signal.SIGKILL)

        def has_ended(self) -> bool:
            """Call this once the leader is reaped. As a container's init, we get its orphans."""
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-self.leader, os.WNOHANG)[0]:
                    pass
            return not self.send(0)

        def send(self, number: int) -> bool:
            try:
                os.killpg(self.leader, number)
            except (ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
                return False
            return True

        def close(self) -> None:
            pass

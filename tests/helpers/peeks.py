"""Where the watchdog can tell the line of a thread that is running."""

import sys

import pytest
from lacks import EMULATOR

HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()

needs_peeks = pytest.mark.skipif(
    sys.platform != "linux" or bool(EMULATOR), reason="needs process_vm_readv"
)

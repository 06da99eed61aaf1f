"""The interface for C, Cython and Rust."""

from pathlib import Path


def get_include() -> str:
    """The folder that holds `wakeloop.h`, `wakeloop_api.h` and `wakeloop_api.pxd`."""
    return str(Path(__file__).with_name("include"))

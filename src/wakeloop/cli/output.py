"""Printing the command's results, which hold the program's names."""

import contextlib
import sys


def show(text: str) -> None:
    """Letters that stdout cannot encode are spelled out. A reader such as `head` may stop early."""
    # Not by `sys.stdout`, which would try again to flush as Python exits, and complain.
    with (
        contextlib.suppress(BrokenPipeError),
        open(1, "w", -1, sys.stdout.encoding, "backslashreplace", closefd=False) as stdout,
    ):
        stdout.write(text)

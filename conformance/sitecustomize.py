"""Switches and watches the loops of each Python process that a test starts."""

import os

if "CONFORMANCE_CHILD_LOG" in os.environ:
    import contextlib

    import loop_switch
    import loop_witness

    loop_witness.install()
    # Another interpreter may lack wakeloop. If it runs a loop, the witness reports that.
    with contextlib.suppress(ImportError):
        loop_switch.install()

"""Shows that the guard can fail, before any suite relies on it. `conformance/run` starts this."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def check(chosen: str, *, passes: bool, says: list[str], **variables: str) -> None:
    environment = dict(os.environ)
    for name in ("CONFORMANCE_LOOP", "PYTEST_ADDOPTS"):  # These are meant for the suites.
        environment.pop(name, None)
    options = ["-q", "-c", os.devnull, "--rootdir", HERE, "-p", "no:cacheprovider"]
    options += ["-p", "loop_guard", "--suite", "samples", "-k", chosen]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, HERE / "guard_samples.py"],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    if run.returncode != (0 if passes else 1) or not all(text in run.stdout for text in says):
        sys.exit(
            f"{run.stdout}{run.stderr}\nThe guard is broken: the run of '{chosen}' above should "
            f"{'pass' if passes else 'fail'}, and say {says}"
        )


if __name__ == "__main__":
    check(
        "TestSwitched or TestNoLoop",
        passes=True,
        says=["samples: 4 passed on our loop, 2 passed with no loop\n"],
    )
    check(
        "TestSwitched",
        CONFORMANCE_LOOP="asyncio:SelectorEventLoop",
        passes=False,
        says=["samples: 4 ran on another loop\n", "4 failed", "no wakeloop loop ran"],
    )
    check(
        "TestOtherLoops",
        passes=False,
        says=["samples: 6 ran on another loop, 1 failed\n", "ran: uvloop.Loop"],
    )
    check("test_nothing", passes=False, says=["1 passed", "no wakeloop loop ran"])
    print("The guard passes our loop, and fails asyncio's, uvloop's and a run with none.")

"""`wakeloop compare`: running a program on each loop in turn, each time in a new process."""

import argparse
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from wakeloop.cli import launch, stopwatch
from wakeloop.cli.results import Run, Trial, as_data, as_table

WELL_KNOWN_LOOPS = ("asyncio", "wakeloop", "uvloop", "rloop", "zuvloop")


class RunFailed(Exception):
    """Its message says how."""


def compare(program: launch.Program, options: argparse.Namespace) -> int:
    """Print the results. The status is 1 if any loop failed."""
    for loop in options.loops or ():
        if not is_installed(loop):
            options.refuse(f"--loops names {loop!r}, which is not an installed module")
    loops = options.loops or filter(is_installed, WELL_KNOWN_LOOPS)
    trials = [Trial(loop) for loop in dict.fromkeys(loops)]
    # A run is in a session of its own, where these would not reach it.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        run_rounds(program, trials, options.runs, options.timeout)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        show_progress("")
    data = as_data(program.words(), trials)
    print(json.dumps(data, indent=2) if options.json else as_table(data))
    return int(any(trial.failure for trial in trials))


def is_installed(module: str) -> bool:
    return module.isidentifier() and importlib.util.find_spec(module) is not None


def run_rounds(
    program: launch.Program, trials: list[Trial], runs: int, timeout: int | None
) -> None:
    """Round 0 only fills caches. Each starts one loop later, so that none is always first."""
    for number in range(runs + 1):
        first = number % len(trials)
        for trial in trials[first:] + trials[:first]:
            if trial.failure:
                continue
            show_progress(f"{f'run {number} of {runs}' if number else 'warming up'}: {trial.loop}")
            try:
                run = measure(program, trial.loop, timeout)
            except RunFailed as failure:
                trial.failure = str(failure)
            else:
                trial.runs += [run] if number else []


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def measure(program: launch.Program, loop: str, timeout: int | None) -> Run:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        receipt = Path(folder, "receipt")
        kind = "module" if program.is_module else "script"
        command = [
            *(sys.executable, "-I", "-S", stopwatch.__file__),
            *(sys.executable, launch.__file__, loop, str(receipt), kind, program.target),
            *program.arguments,
        ]
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as process:
            try:
                report = process.communicate(timeout=timeout)[0].split()
            except subprocess.TimeoutExpired:
                raise RunFailed(f"still running after {timeout} s") from None
            finally:  # Nothing that one run started may go on into the next.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

        status = int(report[0]) if report else process.returncode
        if status:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 4096))
            last_words = errors.read().decode(errors="replace").strip().splitlines()[-1:]
            how = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            raise RunFailed(": ".join([how, *last_words]))
        if not receipt.exists():
            raise RunFailed("the program never asked asyncio for a loop, so this one was not used")
        return Run(float(report[1]), float(report[2]), int(report[3]))

"""`wakeloop compare`: running a program on each loop in turn, each time in a new process."""

import argparse
import contextlib
import hashlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wakeloop.cli import launch
from wakeloop.cli.output import show
from wakeloop.cli.results import Run, Trial, as_data, as_table
from wakeloop.cli.startup import wakeloop_hooks
from wakeloop.system.commands import ENDING_SIGNALS, STOPWATCH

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
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        run_rounds(program, trials, options.runs, options.timeout)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        show_progress("")
    data = as_data(program.words(), trials)
    show((json.dumps(data, indent=2) if options.json else as_table(data)) + "\n")
    if others := [entry["loop"] for entry in data["loops"] if entry.get("same_output") is False]:
        print(
            f"wakeloop compare: the output on {', '.join(others)} differs from that on "
            f"{data['baseline']}, so check that the program did the same work",
            file=sys.stderr,
        )
    return int(any(trial.failure for trial in trials))


def is_installed(module: str) -> bool:
    return module.isidentifier() and importlib.util.find_spec(module) is not None


def run_rounds(
    program: launch.Program, trials: list[Trial], runs: int, timeout: int | None
) -> None:
    """Round 0 fills caches and keeps the output. Each starts a loop later, so none always leads."""
    for number in range(runs + 1):
        first = number % len(trials)
        for trial in trials[first:] + trials[:first]:
            if trial.failure:
                continue
            show_progress(f"{f'run {number} of {runs}' if number else 'warming up'}: {trial.loop}")
            try:
                if number:
                    trial.runs.append(measure(program, trial.loop, timeout, os.devnull))
                else:
                    trial.output_digest = warm_up(program, trial.loop, timeout)
            except RunFailed as failure:
                trial.failure = str(failure)


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def warm_up(program: launch.Program, loop: str, timeout: int | None) -> bytes:
    """Run the program, and return a digest of its output."""
    with temporary_path() as output:
        measure(program, loop, timeout, str(output))
        with output.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()


@contextlib.contextmanager
def temporary_path() -> Iterator[Path]:
    """An empty file. On Windows no other process could open a NamedTemporaryFile."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "file")
        path.touch()
        yield path


def measure(program: launch.Program, loop: str, timeout: int | None, output: str) -> Run:
    with temporary_path() as receipt, tempfile.TemporaryFile() as errors:
        command = [
            *(sys.executable, "-I", "-S", STOPWATCH, output),
            *(sys.executable, "-m" if program.is_module else "--", program.target),
            *program.arguments,
        ]
        with subprocess.Popen(
            command,
            env=os.environ | wakeloop_hooks.environment(loop, str(receipt)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as process:
            try:
                report = process.communicate(timeout=timeout)[0].split()
            except subprocess.TimeoutExpired:
                raise RunFailed(f"still running after {timeout} s") from None
            finally:
                process.terminate()

        status = int(report[0]) if report else process.returncode
        if status:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 4096))
            last_words = errors.read().decode(errors="replace").strip().splitlines()[-1:]
            how = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            raise RunFailed(": ".join([how, *last_words]))
        lines = receipt.read_bytes().decode(errors="replace").splitlines()
        if problems := [line for line in lines if line != wakeloop_hooks.RAN]:
            raise RunFailed(problems[0])
        if not lines:
            raise RunFailed("the program never ran an asyncio loop, so this one was not used")
        return Run(float(report[1]), float(report[2]), int(report[3]))

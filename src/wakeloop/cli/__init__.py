"""The `wakeloop` command: its arguments, and which part each subcommand goes to."""

import argparse
import importlib.util
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import wakeloop
from wakeloop.attach.protocol import LONGEST_RECORDING
from wakeloop.cli import attach, launch, watching
from wakeloop.cli.asking import AttachError
from wakeloop.cli.startup import wakeloop_hooks
from wakeloop.observe.words import printable
from wakeloop.trace.recording import DEFAULT_LIMIT

PROGRAM = "(SCRIPT | -m MODULE) [ARG ...]"
DEFAULT_RUNS = 5
DEFAULT_SECONDS = 5


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def seconds(text: str) -> float:
    if not 0 < float(text) <= LONGEST_RECORDING:
        raise argparse.ArgumentTypeError(f"needs over 0 and up to {LONGEST_RECORDING}, not {text}")
    return float(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text!r}")
    return int(text)


def make_parser() -> Parser:
    parser = Parser(
        prog="wakeloop",
        description="Run, trace or time an unchanged asyncio program, or look into one.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"wakeloop {wakeloop.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")

    def add_command(name: str, summary: str, more: str) -> Parser:
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}. {more}",
            usage=f"%(prog)s [OPTION ...] {PROGRAM}",
            allow_abbrev=False,
        )
        command.add_argument(
            "-m", dest="is_module", action="store_true", help="run a module, as python -m does"
        )
        command.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
        command.set_defaults(refuse=command.error)
        return command

    add_command("run", "run a program on wakeloop", "On Unix, SIGUSR1 prints what its tasks await.")

    trace = add_command(
        "trace",
        "run a program and record its polls and wakes",
        "The recording is written when the program ends, fails or is interrupted.",
    )
    trace.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a page if it ends in .html, Trace Event format for Perfetto if in .json, and else "
        "text (default: text on stderr, or with --pid a summary)",
    )
    trace.add_argument(
        "--limit",
        type=positive,
        default=DEFAULT_LIMIT,
        metavar="N",
        help="keep the newest N events (default: %(default)s)",
    )
    trace.add_argument(
        "--pid", type=positive, help="record a process that is running, in place of a program"
    )
    trace.add_argument(
        "--seconds",
        type=seconds,
        metavar="N",
        help=f"with --pid, how long to record (default: {DEFAULT_SECONDS})",
    )

    ps = commands.add_parser(
        "ps",
        help="show the metrics, stalls and tasks of a running process",
        description="Show the metrics, stalls and tasks of a running process, or of its workers.",
        allow_abbrev=False,
    )
    ps.add_argument("pid", type=positive, metavar="PID")
    ps.add_argument("--json", action="store_true", help="print them as JSON")

    compare = add_command(
        "compare",
        "time a program on each installed event loop",
        "Each run is a new process with no input, and its output is not shown.",
    )
    compare.add_argument(
        "--runs",
        type=positive,
        default=DEFAULT_RUNS,
        metavar="N",
        help="timed runs on each loop, after one to warm up (default: %(default)s)",
    )
    compare.add_argument(
        "--loops",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="modules that have a new_event_loop; the first is the baseline (default: asyncio, "
        "wakeloop, and other well-known loops if installed)",
    )
    compare.add_argument(
        "--timeout", type=positive, metavar="SECONDS", help="fail a loop if a run takes longer"
    )
    compare.add_argument("--json", action="store_true", help="print the results as JSON")
    return parser


def find_program(options: argparse.Namespace) -> launch.Program:
    """The program that the arguments name, with `sys.path` made ready for it."""
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not words:
        options.refuse(f"which program? Give {PROGRAM}")
    program = launch.Program(words[0], words[1:], options.is_module)
    program.set_path()
    if program.is_module:
        package = program.target.partition(".")[0]
        if not package or importlib.util.find_spec(package) is None:
            options.refuse(f"there is no module named {program.target!r}")
    elif not os.path.exists(program.target):
        options.refuse(f"cannot open {program.target!r}: there is no such file")
    elif not os.access(program.target, os.R_OK):
        options.refuse(f"cannot open {program.target!r}: it is not readable")
    return program


def attach_to_process(options: argparse.Namespace) -> int:
    try:
        if options.command == "ps":
            return attach.ps(options.pid, options.json)
        if options.program or options.is_module:
            options.refuse("give either --pid or a program, and not both")
        try:
            if options.output is not None:
                require_writable(options.output)
        except OSError as error:
            options.refuse(f"cannot write {options.output!r}: {error.strerror}")
        duration = options.seconds or DEFAULT_SECONDS
        return attach.trace(options.pid, duration, options.limit, options.output)
    except AttachError as error:
        message = f"wakeloop {options.command}: process {options.pid} {error}"
        print(printable(message), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def require_writable(path: str) -> None:
    is_new = not os.path.lexists(path)
    open(path, "a").close()
    if is_new:  # The recordings of several workers go to other names.
        os.remove(path)


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out a command line, and return the exit status unless the program exits first."""
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    if options.command == "compare":
        from wakeloop.cli.comparison import compare  # The other commands start faster without.

        return compare(find_program(options), options)

    if getattr(options, "pid", None):
        return attach_to_process(options)
    if getattr(options, "seconds", None):
        options.refuse("--seconds goes with --pid: a program is recorded until it ends")
    program = find_program(options)
    if options.command == "trace":
        try:
            watching.record_until_exit(program, options.output, options.limit)
        except OSError as error:
            options.refuse(f"cannot write {options.output!r}: {error.strerror}")
        except (MemoryError, OverflowError):
            options.refuse(f"there is no room for {options.limit} events: lower --limit")
    wakeloop_hooks.install("wakeloop")
    os.environ.update(wakeloop_hooks.environment("wakeloop"))
    program.run()
    return 0

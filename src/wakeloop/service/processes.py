"""`run_process`: `subprocess.run` for a task, which leaves no process behind if it is cancelled."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta
from subprocess import DEVNULL, PIPE, CompletedProcess
from typing import TYPE_CHECKING, Any

from wakeloop.loop.system.process_group import ProcessGroup
from wakeloop.runtime.runtime import require_executor
from wakeloop.runtime.sleep import now, sleep, to_seconds
from wakeloop.service.on_loop import on_the_loop
from wakeloop.sync.locks import Event
from wakeloop.tasks.blocking import is_async
from wakeloop.tasks.combinator import uncancellable

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

OnLine = Callable[[bytes], object]

SECONDS_BETWEEN_LOOKS = 0.01  # No event says that a group has ended.
SECONDS_AFTER_A_KILL = 1  # A dead process stays in its group until its parent has reaped it.


async def run_process(
    args: "StrOrBytesPath | Sequence[StrOrBytesPath]",
    *,
    input: "ReadableBuffer | None" = None,
    capture_output: bool = False,
    on_line: OnLine | None = None,
    check: bool = False,
    grace: float | timedelta = 5,
    **options: Any,
) -> CompletedProcess[bytes]:
    """As `subprocess.run`, in bytes. `on_line` is called with each line of stdout as it comes.

    The child has a process group of its own, and no input unless it is given some. Cancelled, the
    whole group is terminated, killed after `grace` seconds, and waited for.
    """
    seconds = to_seconds(grace, "run_process")
    command = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
    if not command or (options.get("shell") and len(command) > 1):
        raise ValueError(f"run_process() needs a command, as one string for a shell, not {args!r}")
    if "timeout" in options:
        raise TypeError("run_process() has no timeout: put it in wakeloop.timeout(seconds, ...)")
    if on_line is not None and (not callable(on_line) or is_async(on_line)):
        raise TypeError(f"run_process() needs a plain function for on_line, not {on_line!r}")
    if isinstance(input, str):
        raise TypeError("run_process() needs its input in bytes: encode it")
    data = b"" if input is None else bytes(memoryview(input))
    pipes = {"stdin": "input"} if input is not None else {}
    if on_line is not None:
        pipes["stdout"] = "on_line"
    if capture_output:
        pipes["stdout"] = pipes["stderr"] = "capture_output"
    child = Child(on_line, keeps_stdout=capture_output or options.get("stdout") == PIPE)
    for name, user in pipes.items():
        if options.get(name) not in (None, PIPE):
            raise ValueError(f"run_process() cannot take both {name} and {user}")
        options[name] = PIPE
    options = {"stdin": DEVNULL, "stdout": None, "stderr": None} | options
    returncode = await on_the_loop(child.run(command, data, seconds, options))
    stdout = b"".join(child.output[1]) if child.keeps_stdout else None
    stderr = b"".join(child.output[2]) if options["stderr"] == PIPE else None
    result: CompletedProcess[Any] = CompletedProcess(args, returncode, stdout, stderr)
    if check:
        result.check_returncode()
    return result


class Child(asyncio.SubprocessProtocol):
    """It reads the pipes even while the group is being ended, so that no cleanup blocks on them."""

    def __init__(self, on_line: OnLine | None, keeps_stdout: bool) -> None:
        self.on_line, self.keeps_stdout = on_line, keeps_stdout
        self.output: dict[int, list[bytes]] = {1: [], 2: []}
        self.line = bytearray()
        self.errors: list[BaseException] = []  # That of `on_line`.
        self.exited, self.finished, self.finished_or_failed = Event(), Event(), Event()

    async def run(self, command: list[Any], data: bytes, grace: float, options: Any) -> int:
        loop = require_executor("run_process()")
        start = loop.subprocess_shell if options.pop("shell", False) else loop.subprocess_exec
        options = ProcessGroup.add_options(options)
        # A start that was cancelled would kill only the child, and not what that had started.
        transport, _ = await uncancellable(start(lambda: self, *command, **options))
        with closing(transport), closing(ProcessGroup(transport.get_pid())) as group:
            try:
                if (stdin := transport.get_pipe_transport(0)) is not None:
                    stdin.write(data)
                    stdin.close()
                await self.finished_or_failed.wait()
                if self.errors:
                    raise self.errors.pop()
            except (Exception, asyncio.CancelledError):
                await uncancellable(self.end(transport, group, grace))
                if self.errors:
                    raise self.errors.pop() from None
                raise
            except BaseException:  # An exit, or the coroutine's close, neither of which can wait.
                group.kill()
                raise
        return int(transport.get_returncode())

    async def end(self, transport: Any, group: ProcessGroup, grace: float) -> None:
        for stop, seconds in (group.terminate, grace), (group.kill, SECONDS_AFTER_A_KILL):
            stop()
            deadline = now() + seconds
            while now() < deadline and not (self.exited.is_set() and group.has_ended()):
                await sleep(SECONDS_BETWEEN_LOOKS)
        await self.exited.wait()
        # A process that has left the group may still hold the pipes, and never read its input.
        if (stdin := transport.get_pipe_transport(0)) and stdin.get_write_buffer_size():
            stdin.abort()
        transport.close()
        await self.finished.wait()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2 or self.keeps_stdout:
            self.output[fd].append(data)
        if fd == 1 and self.on_line is not None:
            *ends, rest = data.split(b"\n")
            for end in ends:
                self.line += end + b"\n"
                self.pass_line()
            self.line += rest

    def pipe_connection_lost(self, fd: int, error: Exception | None) -> None:
        if fd == 1 and self.line:
            self.pass_line()

    def pass_line(self) -> None:
        line, self.line = bytes(self.line), bytearray()
        try:
            if self.on_line is not None:
                self.on_line(line)
        except (Exception, asyncio.CancelledError) as error:
            self.on_line = None
            self.errors.append(error)
            self.finished_or_failed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.finished.set()
        self.finished_or_failed.set()

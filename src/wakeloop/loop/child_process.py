"""A child process's transport. It learns of the exit from a pidfd, or else from a thread."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from wakeloop.loop.system.children import KILL, launching, reap, signal_child
from wakeloop.runtime.poller import open_pidfd

logger = logging.getLogger("asyncio")

# After the exit, `wait()` gives the pipes this long to end, so that it usually leaves nothing open.
# They may never end: a grandchild can hold them, or nobody may be reading.
SECONDS_FOR_PIPES = 0.005
# As on asyncio, where a thread holds a running child's transport before 3.12.
CHILD_OUTLIVES_ITS_LOOP = sys.version_info < (3, 12)


class ChildTransport(asyncio.SubprocessTransport):
    """It has the private names of asyncio's that libraries use: `_proc`, `_pipes` and `_wait`."""

    _closed = True  # For the finalizer, if `__init__` has not run.
    _pidfd: int | None = None

    def __init__(self, loop: Any, protocol: Any, child: subprocess.Popen[bytes]) -> None:
        super().__init__({"subprocess": child})
        self._loop, self._protocol, self._proc = loop, protocol, child
        self._closed = self._finished = False
        self._returncode: int | None = None
        self._exit_waiters: list[asyncio.Future[int]] = []
        self._pipes_timer: asyncio.TimerHandle | None = None
        # The protocol's calls wait here until its `connection_made` is queued.
        self._early_calls: list[tuple[Any, ...]] | None = []
        files = enumerate([child.stdin, child.stdout, child.stderr])
        self._pipes = {fd: PipeProtocol(self, fd, file) for fd, file in files if file is not None}

    async def _start(self) -> None:
        """Watch the child, and connect its pipes. If that fails or is cancelled, kill the child."""
        try:
            self._watch()
        except BaseException:
            self.close()
            self._proc.wait()
            raise
        try:
            for pipe in self._pipes.values():
                await pipe.connect(self._loop)
            self._loop.call_soon(self._protocol.connection_made, self)
            early_calls, self._early_calls = self._early_calls, None
            for call in early_calls or ():
                self._loop.call_soon(*call)
            await asyncio.sleep(0)
        except (Exception, asyncio.CancelledError):
            self.close()
            await self._wait()
            raise

    # Learning of the exit.

    def _watch(self) -> None:
        try:
            self._pidfd = open_pidfd(self._proc.pid)
        except OSError:  # It needs Linux 5.3, a sandbox that allows it, and a free descriptor.
            name = f"wakeloop-waitpid-{self._proc.pid}"
            threading.Thread(target=self._reap_on_thread, name=name, daemon=True).start()
        else:
            self._loop._add_reader(self._pidfd, self._reap_by_pidfd, self._pidfd)

    def _reap_by_pidfd(self, pidfd: int) -> None:
        self._loop._remove_reader(pidfd)
        self._pidfd = None
        os.close(pidfd)
        self._process_exited(reap(self._proc))

    def _reap_on_thread(self) -> None:
        returncode = reap(self._proc)
        with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
            self._loop.call_soon_threadsafe(self._process_exited, returncode)

    def _process_exited(self, returncode: int) -> None:
        if self._loop.get_debug():
            logger.info("%r exited with return code %r", self, returncode)
        self._returncode = returncode
        self._call(self._protocol.process_exited)
        self._finish_if_done()
        if self._exit_waiters and not self._finished:
            self._pipes_timer = self._loop.call_later(SECONDS_FOR_PIPES, self._wake_waiters)

    async def _wait(self) -> int:
        if self._returncode is not None:
            return self._returncode
        waiter: asyncio.Future[int] = self._loop.create_future()
        self._exit_waiters.append(waiter)
        try:
            return await waiter
        finally:
            self._exit_waiters.remove(waiter)

    def _wake_waiters(self) -> None:
        if self._pipes_timer is not None:
            self._pipes_timer.cancel()
        for waiter in self._exit_waiters:
            if not waiter.done() and self._returncode is not None:
                waiter.set_result(self._returncode)

    # Calling the protocol.

    def _call(self, method: Callable[..., object], *args: object) -> None:
        if self._early_calls is None:
            self._loop.call_soon(method, *args)
        else:
            self._early_calls.append((method, *args))

    def _finish_if_done(self) -> None:
        if self._returncode is not None and all(pipe.has_ended for pipe in self._pipes.values()):
            self._finished = True
            self._loop.call_soon(self._finish)

    def _finish(self) -> None:
        try:
            if self._early_calls is None:
                self._protocol.connection_lost(None)
        finally:
            self._wake_waiters()
            self._protocol = self._early_calls = None

    # The public methods.

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = protocol

    def get_pid(self) -> int:
        return self._proc.pid

    def get_returncode(self) -> int | None:
        return self._returncode

    def get_pipe_transport(self, fd: int) -> Any:
        return self._pipes[fd].pipe if fd in self._pipes else None

    def send_signal(self, signal: int) -> None:
        if self._protocol is None:
            raise ProcessLookupError
        signal_child(self._proc, signal)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(KILL)

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        """Close the pipes, and kill the child if it still runs."""
        if self._closed:
            return
        self._closed = True
        for pipe in self._pipes.values():
            pipe.close(self._loop)
        if self._proc.poll() is None:
            if self._loop.get_debug():
                logger.warning("Close running child process: kill %r", self)
            with contextlib.suppress(ProcessLookupError, PermissionError):  # It may be setuid.
                self._proc.kill()

    def __del__(
        self, warn: Callable[..., None] = warnings.warn, close: Callable[[int], None] = os.close
    ) -> None:
        if self._pidfd is not None:  # The loop closed first.
            close(self._pidfd)
            self._pidfd = None
        if not self._closed and not (CHILD_OUTLIVES_ITS_LOOP and self._returncode is None):
            warn(f"unclosed transport {self!r}", ResourceWarning, source=self)
            self.close()

    def __repr__(self) -> str:
        state = "running" if self._returncode is None else f"returncode={self._returncode}"
        return f"<{type(self).__name__}{' closed' * self._closed} pid={self._proc.pid} {state}>"


class PipeProtocol(asyncio.Protocol):
    """Passes what happens on one of a child's pipes to the child's protocol."""

    def __init__(self, child: ChildTransport, fd: int, file: Any) -> None:
        self.child: Any = child
        self.fd, self.file = fd, file
        self.pipe: Any = None
        self.is_connecting = self.has_ended = False

    async def connect(self, loop: asyncio.AbstractEventLoop) -> None:
        connect: Any = loop.connect_read_pipe if self.fd else loop.connect_write_pipe
        self.is_connecting = True
        try:
            await connect(lambda: self, self.file)
        except Exception:  # After a cancellation, the pipe's transport has closed itself.
            self.is_connecting = False
            raise

    def close(self, loop: asyncio.AbstractEventLoop) -> None:
        if self.pipe is None and not self.is_connecting:
            self.file.close()
            self.child, self.has_ended = None, True
        elif self.pipe is not None and not loop.is_closed():
            self.pipe.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.pipe = transport

    def data_received(self, data: bytes) -> None:
        self.child._call(self.child._protocol.pipe_data_received, self.fd, data)

    def pause_writing(self) -> None:
        self.child._protocol.pause_writing()

    def resume_writing(self) -> None:
        self.child._protocol.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        child, self.child, self.has_ended = self.child, None, True
        child._call(child._protocol.pipe_connection_lost, self.fd, error)
        child._finish_if_done()


async def start_child(
    loop: Any,
    protocol: asyncio.SubprocessProtocol,
    args: Any,
    shell: bool,
    stdin: Any,
    stdout: Any,
    stderr: Any,
    bufsize: int,
    **options: Any,
) -> ChildTransport:
    """What `subprocess_exec` and `subprocess_shell` call, once they have checked the arguments."""
    loop._check_usable()
    child = launching.Popen(
        args, bufsize=bufsize, stdin=stdin, stdout=stdout, stderr=stderr, shell=shell, **options
    )
    transport = ChildTransport(loop, protocol, child)
    loop._pace_clock(transport)
    await transport._start()
    return transport

"""What the loop needs on Windows beyond sockets: pipes, and Ctrl-C.

A pipe there cannot be polled. So pipes keep the transports of asyncio's proactor loop, whose reads
and writes report to a completion port of their own.
"""

import asyncio
import contextlib
import signal
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from wakeloop.loop.private import find, find_class

Proactor = find_class("asyncio:IocpProactor", "_cache _iocp _loop")
ProactorLoop = find_class(
    "asyncio:ProactorEventLoop",
    "_make_duplex_pipe_transport _make_read_pipe_transport _make_write_pipe_transport _proactor",
)
wait_for_packet = find("_overlapped:GetQueuedCompletionStatus")
post_packet = find("_overlapped:PostQueuedCompletionStatus")

FOR_EVER = 0xFFFFFFFF
STOP = 1  # In place of an operation's address.


class PipeProactor(Proactor):  # type: ignore[misc, valid-type]
    """Operations start and finish on the loop. A thread only waits for the port."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self.set_loop(loop)
        self.packets: deque[tuple[int, int, int, int]] = deque()
        self.thread = threading.Thread(target=self.relay, name="wakeloop-pipes", daemon=True)
        try:
            self.thread.start()
        except BaseException:
            super().close()
            raise

    def relay(self) -> None:
        while (packet := wait_for_packet(self._iocp, FOR_EVER))[3] != STOP:
            self.packets.append(packet)
            self._loop.call_soon_threadsafe(self.finish_operations)

    def finish_operations(self) -> None:
        while self.packets:
            _, size, key, address = self.packets.popleft()
            future, operation, _, outcome_of = self._cache.pop(address)
            if not future.done():
                try:
                    future.set_result(outcome_of(size, key, operation))
                except OSError as error:
                    future.set_exception(error)

    def close(self) -> None:
        """The base class cancels what is left, and must then find each packet on the port."""
        post_packet(self._iocp, 0, 0, STOP)
        self.thread.join()
        self.finish_operations()
        super().close()

    def __del__(self) -> None:
        """Its thread keeps it until it is closed. As Python exits, that thread cannot be joined."""


class WindowsLoop(asyncio.SelectorEventLoop):
    """The part of `EventLoop` that only Windows has."""

    _csock: Any
    _pipe_proactor: PipeProactor | None = None

    _make_duplex_pipe_transport = ProactorLoop._make_duplex_pipe_transport
    _make_read_pipe_transport = ProactorLoop._make_read_pipe_transport
    _make_write_pipe_transport = ProactorLoop._make_write_pipe_transport
    create_pipe_connection = ProactorLoop.create_pipe_connection
    start_serving_pipe = ProactorLoop.start_serving_pipe

    @property
    def _proactor(self) -> PipeProactor:
        if self._pipe_proactor is None:
            if self.is_closed():
                raise RuntimeError("Event loop is closed")
            self._pipe_proactor = PipeProactor(self)
        return self._pipe_proactor

    def run_forever(self) -> None:
        """Ctrl-C interrupts no wait here. It reaches a sleeping loop only through the self-pipe."""
        if self.is_closed() or threading.current_thread() is not threading.main_thread():
            return super().run_forever()
        ours = self._csock.fileno()
        before = signal.set_wakeup_fd(ours, warn_on_full_buffer=False)
        try:
            super().run_forever()
        finally:
            current = signal.set_wakeup_fd(-1)
            with contextlib.suppress(OSError, ValueError):  # Its socket has closed since.
                signal.set_wakeup_fd(before if current == ours else current)

    def _catch(self, number: int, callback: Callable[[], None]) -> Callable[[], object]:
        """As `SignalLoop._catch`, where there is no `add_signal_handler`."""
        handler = signal.signal(number, lambda *_: callback())
        return lambda: signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def close(self) -> None:
        if self._pipe_proactor is not None and not self.is_running():
            proactor, self._pipe_proactor = self._pipe_proactor, None
            proactor.close()
        super().close()

"""Signal handlers: asyncio's, made to survive a flood and to stay out of forked children.

Python writes each signal's number to the loop's self-pipe, and the loop reads the numbers there.
"""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from typing import Any, TypeVarTuple

from wakeloop.loop.private import AsyncioLoop

Args = TypeVarTuple("Args")

# The self-pipe holds a few hundred numbers, and drops the rest. At this many it may have been full.
SIGNALS_IN_A_FLOOD = 64
# Making this set takes five times as long as all the rest of adding a handler.
VALID_SIGNALS = frozenset(signal.valid_signals())


class SignalLog:
    """The Python handler of a loop's signals. It keeps the numbers that a full pipe would drop."""

    def __init__(self) -> None:
        self.numbers: set[int] = set()
        self.catchers: dict[int, Callable[[], None]] = {}

    def __call__(self, number: int, frame: object) -> None:
        self.catchers.get(number, lambda: self.numbers.add(number))()


class SignalLoop(asyncio.SelectorEventLoop):
    """The part of `EventLoop` that deals with signals."""

    _csock: Any
    _ssock: Any
    _signal_handlers: dict[int, object]
    _signal_log: SignalLog

    def add_signal_handler(
        self, sig: int, callback: Callable[[*Args], object], *args: *Args
    ) -> None:
        super().add_signal_handler(sig, callback, *args)
        signal.signal(sig, self._signal_log)
        signal.siginterrupt(sig, False)
        self._direct_signals_here()

    def _check_signal(self, sig: int) -> None:
        if not isinstance(sig, int) or sig not in VALID_SIGNALS:
            AsyncioLoop._check_signal(self, sig)

    def remove_signal_handler(self, sig: int) -> bool:
        if sig not in self._signal_log.catchers or self.is_closed():
            return super().remove_signal_handler(sig)
        self.add_signal_handler(sig, lambda: None)  # A `signals` block still needs it caught.
        return True

    def _catch(self, number: int, callback: Callable[[], None]) -> Callable[[], object]:
        """Call back from the signal's Python handler. Returns a function that undoes this."""
        handler, handle = signal.getsignal(number), self._signal_handlers.get(number)
        self._read_from_self()  # What is in the pipe belongs to the handler that is leaving.
        self._signal_log.catchers[number] = callback
        self.add_signal_handler(number, lambda: None)

        def restore() -> None:
            if not self.is_closed():
                self._read_from_self()
            if handle is not None:
                self._signal_handlers[number] = handle
            else:
                # `remove_signal_handler` would leave a moment in which the signal ends the process.
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
                if self._signal_handlers.pop(number, None) and not self._signal_handlers:
                    signal.set_wakeup_fd(-1)
            del self._signal_log.catchers[number]

        return restore

    def _direct_signals_here(self) -> None:
        signal.set_wakeup_fd(self._csock.fileno(), warn_on_full_buffer=False)

    def _read_from_self(self) -> None:
        numbers = self._drain_self_pipe()
        logged = set(self._signal_log.numbers)
        self._signal_log.numbers -= logged
        if len(numbers) >= SIGNALS_IN_A_FLOOD:
            numbers += self._drain_self_pipe()  # Or a signal logged just now would count twice.
            numbers += bytes(logged.difference(numbers))
        AsyncioLoop._process_self_data(self, numbers)

    def _drain_self_pipe(self) -> bytes:
        with contextlib.suppress(BlockingIOError):
            return bytes(self._ssock.recv(1 << 16))
        return b""

    def _add_callback_signalsafe(self, handle: Any) -> None:
        self.call_soon(lambda: handle.cancelled() or handle._run())

    def _renew_self_pipe(self) -> None:
        """In a forked child that can use this loop, stop sharing the pipe with the parent."""
        AsyncioLoop._close_self_pipe(self)
        AsyncioLoop._make_self_pipe(self)
        self._signal_log.numbers.clear()
        if self._signal_handlers:
            self._direct_signals_here()

    def _give_up_signals(self) -> None:
        """In a forked child that cannot use this loop, give its signals their default actions."""
        # `asyncio.Runner` has a handler of its own, which would cancel the parent's main task.
        main_task = getattr(signal.getsignal(signal.SIGINT), "keywords", {}).get("main_task")
        if isinstance(main_task, asyncio.Task) and main_task.get_loop() is self:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if not self._signal_handlers:
            return
        for number in self._signal_handlers:
            if signal.getsignal(number) is self._signal_log:
                is_interrupt = number == signal.SIGINT
                signal.signal(
                    number, signal.default_int_handler if is_interrupt else signal.SIG_DFL
                )
        self._signal_handlers.clear()
        if (wakeup_fd := signal.set_wakeup_fd(-1)) != self._csock.fileno():
            signal.set_wakeup_fd(wakeup_fd)  # Another loop's.

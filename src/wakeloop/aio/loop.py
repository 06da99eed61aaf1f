# mypy: ignore-errors
"""The event loop: our hot paths from `LoopCore`, and asyncio's own code for the cold ones."""

import asyncio
import concurrent.futures
import threading

from wakeloop.core.loop import LoopCore


class NoSelector:
    """Stands where asyncio keeps its selector, which only its transports' reprs now look at."""

    def get_key(self, fd):
        raise KeyError(fd)

    def close(self):
        pass


class EventLoop(LoopCore, asyncio.SelectorEventLoop):
    """The executor as an `asyncio.AbstractEventLoop`."""

    def __init__(self):
        self._ticking = self._ticked = False
        self._pool_lock = threading.Lock()
        super().__init__(NoSelector())
        # Only signals use this pipe. While nothing is watched, a turn makes no system call.
        self._remove_reader(self._ssock)

    def _run_once(self):
        self._ticked = self._run_turns(self._ticking)
        self._stopping = True

    def _tick(self):
        """Poll one ready task as the running loop, and say whether there was one."""
        self._check_running()
        self._ticking = True
        try:
            self.run_forever()
        finally:
            self._ticking = False
        return self._ticked

    def _check_closed(self):
        self._check_usable()

    def close(self):
        super().close()
        self._close_core()

    def add_signal_handler(self, sig, callback, *args):
        super().add_signal_handler(sig, callback, *args)
        self._add_reader(self._ssock, self._read_from_self)

    def _add_callback_signalsafe(self, handle):
        self.call_soon(lambda: handle.cancelled() or handle._run())

    def _submit(self, executor, function, *args):
        """Start a job on a thread pool, from any thread."""
        if executor is None:
            with self._pool_lock:
                self._check_default_executor()
                if self._default_executor is None:
                    self._default_executor = concurrent.futures.ThreadPoolExecutor(
                        thread_name_prefix="asyncio"
                    )
                executor = self._default_executor
        return executor.submit(function, *args)

    def _hold_clock(self, job):
        """Stop the virtual clock until `job` is done and its earlier callbacks have run."""
        self._count_job(1)
        job.add_done_callback(lambda _: self._count_job(-1))


def new_event_loop():
    """A new executor, as an asyncio event loop."""
    return EventLoop()

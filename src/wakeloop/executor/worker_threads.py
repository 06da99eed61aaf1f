"""The threads of `Executor(workers=N)`."""

import asyncio
import contextlib
import sys
import threading
import time
import weakref
from collections.abc import AsyncGenerator
from typing import Any

from wakeloop.core.basics import yield_now
from wakeloop.loop.asyncgens import Closing, start_cleanup
from wakeloop.loop.event_loop import EventLoop
from wakeloop.runtime.multi_thread import MultiThread, share_between_threads
from wakeloop.runtime.raw_task import current_step
from wakeloop.runtime.sleep import sleep
from wakeloop.tasks.spawn import spawn

MOST_WORKERS = 1024
SECONDS_FOR_A_STEP = 1

for function in (spawn, yield_now, sleep):
    share_between_threads(function)


class Workers:
    """Runs a thread for each worker of a pool, from now until `close`."""

    def __init__(self, loop: EventLoop, count: int) -> None:
        self.loop = loop
        self.pool = MultiThread(loop, count)
        self.closing = self.stopped = False
        self.generators: weakref.WeakSet[AsyncGenerator[Any, Any]] = weakref.WeakSet()
        self.has_generators = False
        self.cleanup_lock = threading.RLock()
        self.barrier = threading.Barrier(count)
        self.threads: list[threading.Thread] = []
        try:
            for index in range(count):
                # Daemons, or an executor that was never closed would keep the program alive.
                thread = threading.Thread(
                    target=self.work, args=[index], name=f"wakeloop-worker-{index}", daemon=True
                )
                self.threads.append(thread)
                thread.start()
        except BaseException:
            self.close(wait=True)
            raise

    def work(self, index: int) -> None:
        sys.set_asyncgen_hooks(firstiter=self.note_generator, finalizer=self.close_generator)
        while True:
            try:
                return self.pool.work(index)
            except (SystemExit, KeyboardInterrupt) as request:
                if not self.closing:
                    self.loop.call_soon_threadsafe(self.end_program, request)
            except Exception as error:
                if self.stopped or self.loop.is_closed():
                    return None
                self.loop._check_usable()  # In a forked child there is no going on.
                report = {"message": "Exception in a worker", "exception": error}
                self.loop.call_exception_handler(report)

    def end_program(self, request: BaseException) -> None:
        """A task's `sys.exit()` leaves `block_on`, as it would with no workers."""
        if not self.closing:
            raise request

    def note_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        self.has_generators = True
        self.generators.add(generator)

    def close_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        self.generators.discard(generator)
        if not self.loop.is_closed():
            start_cleanup(lambda: self.loop._spawn(Closing(generator, self.cleanup_lock), None))

    def close_generators(self) -> bool:
        """Spawn a task to finish each async generator that was started on a worker, if any."""
        found = False
        with contextlib.suppress(KeyError):  # A worker may drop the last one at any moment.
            while True:
                self.close_generator(self.generators.pop())
                found = True
        return found

    def wait_for_steps(self) -> None:
        """Let the steps that are under way end. One that blocks may need a cancellation first."""
        steps = {worker: current_step(worker) for worker in self.pool.runtimes()}
        deadline = time.monotonic() + SECONDS_FOR_A_STEP
        for worker, step in steps.items():
            while step is not None and current_step(worker) == step and time.monotonic() < deadline:
                time.sleep(0.0002)

    def start_barrier(self) -> list[asyncio.Task[Any]]:
        """Tasks that end once each worker is in a new step, and so is not dropping a generator."""

        async def answer() -> None:
            with contextlib.suppress(threading.BrokenBarrierError):
                self.barrier.wait()

        return [self.loop._spawn(answer(), "Executor") for _ in self.threads]

    def close(self, wait: bool) -> None:
        """If this does not wait, or is interrupted, the last worker to end closes the pool."""
        self.closing = self.stopped = True
        try:
            self.pool.stop()
            self.barrier.abort()
            for thread in self.threads if wait else ():
                if thread.is_alive():
                    thread.join()
        finally:
            self.pool.close()


class StopOnDrop:
    """Stops the workers of an executor that is dropped unclosed. The rest can then be collected.

    A `__del__` on `Executor` would run for a closed one too, and could lose a signal's exception.
    """

    def __init__(self, workers: Workers) -> None:
        self.pool = workers.pool

    def __del__(self) -> None:
        self.pool.stop()

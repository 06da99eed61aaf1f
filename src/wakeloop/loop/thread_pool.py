"""The loop's default thread pool: a plain queue, whose jobs each say where their outcome goes.

`ThreadPoolExecutor` spends most of a short job on the locks and conditions of its futures.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures.thread import ThreadPoolExecutor
from functools import partial
from types import FunctionType
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from wakeloop.loop.private import before_threads_are_joined, convert_error
from wakeloop.system.forks import register_at_fork

T = TypeVar("T")
P = ParamSpec("P")


class Reply(Protocol):
    """Where a job's outcome goes. These are the methods of a `concurrent.futures.Future`."""

    def set_running_or_notify_cancel(self) -> bool: ...
    def set_result(self, result: Any, /) -> None: ...
    def set_exception(self, error: BaseException, /) -> None: ...
    def cancel(self) -> object: ...


# A function, its arguments, its reply, and what to call once that has been told.
Job: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...], Reply, Callable[[], object] | None]


class Jobs:
    """A queue that has only one thread waking at a time, which wakes the next if jobs are left.

    So a burst of short jobs is run by one thread, and the rest do not fight it for the GIL.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.waiting: deque[Job] = deque()
        self.parked: list[threading.Lock] = []  # The bell of each thread that sleeps.
        self.threads: set[threading.Thread] = set()  # Those that will still take a job.
        self.is_waking = self.is_closed = False
        self.when_finished: list[Callable[[], object]] = []

    def qsize(self) -> int:
        return len(self.waiting)

    # A thread leaves `parked` by itself, so that a Ctrl-C in one of these two cannot lose it.

    def wake_one(self) -> None:
        if self.parked and not self.is_waking and not self.is_closed and not exiting.is_set():
            self.is_waking = True
            self.parked[-1].release()

    def wake_all(self) -> None:
        for bell in filter(lambda bell: bell.locked(), self.parked):
            bell.release()

    def take(self, bell: threading.Lock) -> Job | None:
        """Sleep until there is a job. None if the thread is to end."""
        has_slept = False
        while True:
            with self.lock:
                if has_slept:
                    self.is_waking = False
                    self.parked.remove(bell)
                if self.waiting:
                    job = self.waiting.popleft()
                    if self.waiting:
                        self.wake_one()
                    return job
                if self.is_closed or exiting.is_set():
                    self.threads.discard(threading.current_thread())
                    self.report_if_finished()
                    return None
                self.parked.append(bell)
            has_slept = bell.acquire()

    def close(self, then: Callable[[], object] | None = None) -> None:
        """Take no more jobs. `then` is called, on any thread, once the last job has run."""
        with self.lock:
            self.is_closed = True
            self.wake_all()
            if then is not None:
                self.when_finished.append(then)
                self.report_if_finished()

    def release_leaked_lock(self) -> None:
        """On 3.14, a signal handler that raises as `with` takes a lock leaves that held."""
        with contextlib.suppress(RuntimeError):  # This thread does not hold it.
            self.lock.release()

    def report_if_finished(self) -> None:
        while self.when_finished and not self.threads:
            self.when_finished.pop()()


every_thread: weakref.WeakKeyDictionary[threading.Thread, Jobs] = weakref.WeakKeyDictionary()
# Set once the main thread has returned. From then on a thread ends as soon as it is idle, since
# Python waits for it.
exiting = threading.Event()


class ThreadPool(concurrent.futures.Executor):
    """A pool with `ThreadPoolExecutor`'s size, and its private names that programs read."""

    def __init__(self, name: str, note_thread: Callable[[threading.Thread], None]) -> None:
        self._work_queue = Jobs()
        self._max_workers = min(32, (getattr(os, "process_cpu_count", os.cpu_count)() or 1) + 4)
        self._threads: set[threading.Thread] = set()
        self._name, self._note_thread, self._process = name, note_thread, os.getpid()

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.start((partial(fn, *args, **kwargs), (), future, None))
        return future

    def start(self, job: Job) -> None:
        jobs = self._work_queue
        with jobs.lock:
            if jobs.is_closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if exiting.is_set() and not program_is_running():
                raise RuntimeError("cannot schedule new futures after interpreter shutdown")
            if len(jobs.parked) <= len(jobs.waiting) and len(jobs.threads) < self._max_workers:
                self._add_thread()
            jobs.waiting.append(job)
            jobs.wake_one()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._work_queue.lock:
            self._work_queue.close()
            while cancel_futures and self._work_queue.waiting:
                give_up(self._work_queue.waiting.popleft(), None)
        for thread in self._threads | self._work_queue.threads if wait else ():
            thread.join()

    def __del__(self) -> None:
        if self._process == os.getpid():  # A forked child may have copied the lock held.
            self._work_queue.close()

    def _add_thread(self) -> None:
        jobs = self._work_queue
        name = f"{self._name}_{len(jobs.threads)}"
        thread = threading.Thread(target=work, args=[jobs], name=name)
        every_thread[thread] = jobs
        try:
            # A thread that inherits its starter's context would show it to every later job.
            contextvars.Context().run(thread.start)
        except RuntimeError:
            if jobs.threads:  # At the limit on threads, the job can wait for one of these.
                return
            raise
        jobs.threads.add(thread)
        if not exiting.is_set():  # Else there may be a thread for each job, without end.
            self._threads.add(thread)
            self._note_thread(thread)


class PatchedPool(ThreadPoolExecutor):
    """The default pool once a tracing library has patched `submit`, to carry its spans."""

    def __init__(self, note_thread: Callable[[threading.Thread], None]) -> None:
        super().__init__(
            thread_name_prefix="asyncio",
            initializer=lambda: note_thread(threading.current_thread()),
        )

    def _adjust_thread_count(self) -> None:
        contextvars.Context().run(super()._adjust_thread_count)  # As in `ThreadPool._add_thread`.


STANDARD_MODULE = vars(concurrent.futures.thread)


def standard_pool_is_patched() -> bool:
    submit = ThreadPoolExecutor.submit
    return type(submit) is not FunctionType or submit.__globals__ is not STANDARD_MODULE


def work(jobs: Jobs) -> None:
    bell = threading.Lock()
    bell.acquire()
    while job := jobs.take(bell):
        run(*job)
        del job


def run(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    reply: Reply,
    after: Callable[[], object] | None,
) -> None:
    if reply.set_running_or_notify_cancel():
        try:
            result = function(*args)
        except BaseException as error:
            reply.set_exception(error)
            del reply  # The error's traceback holds this frame.
        else:
            reply.set_result(result)
    if after is not None:
        after()


def give_up(job: Job, error: BaseException | None) -> None:
    """Tell the reply of a job that will never be run."""
    _, _, reply, after = job
    reply.cancel() if error is None else reply.set_exception(error)
    if after is not None:
        after()


def start_job(executor: concurrent.futures.Executor, job: Job) -> None:
    """On our pool, or on the one that the program has set in its place."""
    if type(executor) is ThreadPool:
        return executor.start(job)

    def check(future: concurrent.futures.Future[None]) -> None:
        if future.cancelled():
            give_up(job, None)
        elif error := future.exception():
            give_up(job, error)

    executor.submit(run, *job).add_done_callback(check)


def fit_to_raise(error: BaseException) -> BaseException:
    """No `await` can raise StopIteration."""
    if not isinstance(error, StopIteration):
        return error
    replacement = RuntimeError("a call on a thread raised StopIteration")
    replacement.__cause__ = error
    return replacement


class LoopReply:
    """Takes an outcome to the future that `run_in_executor` gave."""

    __slots__ = ("future",)

    def __init__(self, future: asyncio.Future[Any]) -> None:
        self.future = future

    def set_running_or_notify_cancel(self) -> bool:
        return not self.future.done()

    def set_result(self, result: object, /) -> None:
        self.send(self.future.set_result, result)

    def set_exception(self, error: BaseException, /) -> None:
        self.send(self.future.set_exception, convert_error(fit_to_raise(error)))

    def cancel(self) -> None:
        self.send(self.future.cancel, None)

    def send(self, method: Callable[[Any], object], outcome: object) -> None:
        try:
            self.future.get_loop().call_soon_threadsafe(self.deliver, method, outcome)
        except RuntimeError:  # The loop has closed, and nobody is waiting.
            return

    def deliver(self, method: Callable[[Any], object], outcome: object) -> None:
        if not self.future.done():
            method(outcome)


def program_is_running() -> bool:
    """Whether Python is waiting for a thread of the program's own, and not only for ours."""
    others = set(threading.enumerate()) - {threading.main_thread()}
    return any(not thread.daemon and thread not in every_thread for thread in others)


def begin_exit() -> None:
    exiting.set()
    for jobs in set(every_thread.values()):
        with jobs.lock:
            jobs.wake_all()
    atexit.register(finish_jobs)  # The last to be registered runs first.


def finish_jobs() -> None:
    """A daemon thread's pool has daemon threads, which Python has not waited for."""
    for thread in filter(threading.Thread.is_alive, list(every_thread)):
        thread.join()


try:
    before_threads_are_joined(begin_exit)
except RuntimeError:  # The main thread has returned already.
    begin_exit()
register_at_fork(after_in_child=every_thread.clear)

"""The loop's calls on other threads: blocking jobs and name look-ups.

A virtual clock stands still while any of them is out.
"""

import asyncio
import concurrent.futures
import socket
import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from wakeloop.core.future import Future
from wakeloop.loop.lookup import inherit_lookups, new_lookup
from wakeloop.loop.loop_core import LoopCore
from wakeloop.loop.private import AsyncioLoop
from wakeloop.loop.thread_pool import (
    Jobs,
    LoopReply,
    PatchedPool,
    Reply,
    ThreadPool,
    standard_pool_is_patched,
    start_job,
)

T = TypeVar("T")
Args = TypeVarTuple("Args")
Executor = concurrent.futures.Executor


class ThreadedLoop(LoopCore, asyncio.SelectorEventLoop):
    """The part of `EventLoop` that deals with threads."""

    _default_executor: Executor | None
    _executor_shutdown_called: bool

    # The pools.

    def _forget_pools(self) -> None:
        self._pool_lock = threading.Lock()
        self._pool_threads: set[threading.Thread] = set()
        self._job_queues: list[Jobs] = []  # Of each `ThreadPool` that this loop has made.
        self._lookup_pool: ThreadPool | None = None

    def _renew_pools(self) -> None:
        """In a forked child, where our pools would wait for threads that are gone."""
        if not self._has_programs_executor():
            self._default_executor = None
        self._forget_pools()
        inherit_lookups(self)

    def _has_programs_executor(self) -> bool:
        executor = self._default_executor
        return executor is not None and type(executor) not in (ThreadPool, PatchedPool)

    def _new_pool(self, name: str) -> ThreadPool:
        pool = ThreadPool(name, self._pool_threads.add)
        self._job_queues.append(pool._work_queue)
        return pool

    def _get_default_executor(self) -> Executor:
        if self._executor_shutdown_called:
            AsyncioLoop._check_default_executor(self)
        executor = self._default_executor
        if executor is not None and not (
            type(executor) is ThreadPool and standard_pool_is_patched()
        ):
            return executor
        with self._pool_lock:
            if self._default_executor is None or self._default_executor is executor:
                if standard_pool_is_patched():
                    self._default_executor = PatchedPool(self._pool_threads.add)
                else:
                    self._default_executor = self._new_pool("asyncio")
            return self._default_executor

    def _get_lookup_executor(self) -> Executor:
        """For look-ups that must run Python code. They do not wait behind our default pool."""
        if self._executor_shutdown_called or self._has_programs_executor():
            return self._get_default_executor()
        with self._pool_lock:
            if self._lookup_pool is None:
                self._lookup_pool = self._new_pool("wakeloop-lookup")
            return self._lookup_pool

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Wait for the jobs that are out. Our own pools need no new thread for that."""
        self._executor_shutdown_called = True
        executor = self._default_executor
        ends = [self._close_queue(jobs) for jobs in self._job_queues]
        if executor is not None and type(executor) is not ThreadPool:
            ends.append(self._shut_down_on_thread(executor))
        self._count_job(1)
        try:
            if ends and (await asyncio.wait(ends, timeout=timeout))[1]:
                message = (
                    f"The executor did not finish joining its threads within {timeout} seconds."
                )
                return warnings.warn(message, RuntimeWarning, stacklevel=2)
        finally:
            self._count_job(-1)
        for end in ends:
            for thread in end.result():
                thread.join()

    # Each of these two futures gives threads that have nothing left to do but end.

    def _close_queue(self, jobs: Jobs) -> asyncio.Future[list[threading.Thread]]:
        end: asyncio.Future[list[threading.Thread]] = self.create_future()
        jobs.release_leaked_lock()
        jobs.close(then=partial(LoopReply(end).set_result, list(jobs.threads)))
        return end

    def _shut_down_on_thread(self, executor: Executor) -> asyncio.Future[list[threading.Thread]]:
        def shut_down(wait: bool) -> None:
            try:
                executor.shutdown(wait=wait)
            except Exception as error:
                LoopReply(end).set_exception(error)
            else:
                LoopReply(end).set_result([threading.current_thread()] if wait else [])

        end: asyncio.Future[list[threading.Thread]] = self.create_future()
        try:
            threading.Thread(target=shut_down, args=[True]).start()
        except RuntimeError:  # At the limit on threads. To wait here could deadlock with a job.
            shut_down(False)
        return end

    def _close_pools(self) -> None:
        for jobs in () if self._is_inherited else self._job_queues:
            jobs.close()

    # Blocking jobs.

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Args], T], *args: *Args
    ) -> asyncio.Future[T]:
        self._check_usable()
        if self.get_debug():
            AsyncioLoop._check_callback(self, func, "run_in_executor")
        if executor is None:
            executor = self._get_default_executor()
        if type(executor) is ThreadPool:
            future: asyncio.Future[T] = self.create_future()
            self._start_job(func, args, LoopReply(future), executor)
            return future
        job = executor.submit(func, *args)
        future = asyncio.wrap_future(job, loop=self)
        if self._clock_is_virtual:
            self._count_job(1)
            job.add_done_callback(lambda _: self._count_job(-1))
        return future

    def _start_job(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        reply: Reply,
        executor: Executor | None = None,
    ) -> None:
        """Start a job from any thread, by default on the default executor."""
        if executor is None:
            executor = self._get_default_executor()
        if not self._clock_is_virtual:
            return start_job(executor, (function, args, reply, None))
        start_job(executor, (function, args, reply, lambda: self._count_job(-1)))
        self._count_job(1)

    # Name look-ups.

    async def getaddrinfo(
        self,
        host: bytes | str | None,
        port: bytes | str | int | None,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        question = host, port, family, type, proto, flags
        function: Callable[..., Any] = socket.getaddrinfo
        if self.get_debug():
            function = partial(AsyncioLoop._getaddrinfo_debug, self)
        elif lookup := self._new_lookup(*question):
            return await lookup
        return await self.run_in_executor(self._get_lookup_executor(), function, *question)

    async def getnameinfo(self, sockaddr: Any, flags: int = 0) -> tuple[str, str]:
        executor = self._get_lookup_executor()
        return await self.run_in_executor(executor, socket.getnameinfo, sockaddr, flags)

    def _new_lookup(self, *question: Any) -> Future[list[Any]] | None:
        """A look-up without the GIL, for any thread. None if it needs the look-up executor.

        A virtual clock needs that executor, whose threads can tell the clock when they are done.
        """
        self._check_usable()
        if self._clock_is_virtual or self._has_programs_executor():
            return None
        return new_lookup(self, *question)

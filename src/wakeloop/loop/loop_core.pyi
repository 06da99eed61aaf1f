from asyncio import BaseEventLoop, Handle, SubprocessTransport
from collections.abc import Awaitable, Callable
from contextvars import Context
from random import Random
from typing import Any, TypeVar
from weakref import WeakSet

from typing_extensions import disjoint_base

from wakeloop.loop.task import Task

_T = TypeVar("_T")

every_loop: WeakSet[LoopCore]

def descriptor_of(file: object) -> int: ...

@disjoint_base
class LoopCore:
    call_at = BaseEventLoop.call_at
    call_later = BaseEventLoop.call_later
    call_soon = BaseEventLoop.call_soon
    call_soon_threadsafe = BaseEventLoop.call_soon_threadsafe
    create_future = BaseEventLoop.create_future
    create_task = BaseEventLoop.create_task
    get_debug = BaseEventLoop.get_debug
    time = BaseEventLoop.time
    _follows_forks: bool
    _makes_asyncio_tasks: bool
    _stopping: bool
    _timers_are_overridden: bool
    @property
    def _number(self) -> int: ...
    @property
    def _clock_is_virtual(self) -> bool: ...
    @property
    def _is_inherited(self) -> bool: ...
    def _add_reader(
        self,
        fd: int,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> Handle: ...
    def _add_writer(
        self,
        fd: int,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> Handle: ...
    def _follow_fork(self) -> bool: ...
    def _remove_writer(self, fd: int) -> bool: ...
    def _remove_reader(self, fd: int) -> bool: ...
    def _pace_clock(self, child: SubprocessTransport) -> None: ...
    def _run_turns(self, only_one_task: bool) -> bool | None: ...
    def _close_core(self) -> None: ...
    def _check_usable(self) -> None: ...
    def _configure(self, virtual_clock: bool, random: Random | None) -> None: ...
    def _count_job(self, change: int) -> None: ...
    def _spawn(self, awaitable: Awaitable[_T], name: str | None) -> Task[_T]: ...
    def _tasks(self) -> list[Task[Any]]: ...

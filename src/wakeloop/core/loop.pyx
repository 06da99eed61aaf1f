"""The event loop's hot methods. `wakeloop.aio` makes a whole loop of them."""

cimport cython

from wakeloop.core.csrc cimport wl_monotonic
from wakeloop.core.handle cimport Handle, TimerHandle, call_at, call_soon, new_handle
from wakeloop.core.promise cimport Promise
from wakeloop.core.reactor cimport READ, WRITE, Direction, Watch
from wakeloop.core.scheduler cimport Runnable, fork_count
from wakeloop.core.spawn cimport spawn_on
from wakeloop.core.task cimport Task, Wakeup
from wakeloop.core.task_host cimport TaskHost
from wakeloop.core.turn cimport LoopHost

import asyncio
import inspect
import weakref

every_loop = weakref.WeakSet()


cdef class LoopCore:
    """The methods of an event loop that run for each step, callback or timer."""

    def __cinit__(self):
        self._host = LoopHost()
        self._host.loop = self
        self.files = {}
        every_loop.add(self)

    # For wakeloop.aio, which has already made this the running loop.

    def _run_turns(self, bint only_one_task):
        cdef LoopHost host = self._host
        host.check_usable()  # In a forked child, the door may be shut for good.
        with host.door, cython.critical_section(host):
            host.check_usable()
            if host.scheduler.is_running:
                raise RuntimeError("This event loop is already running")
            host.scheduler.set_running(True)
        cdef void* outer = host.enter()
        try:
            if only_one_task:
                return host.tick()
            host.run()
        finally:
            try:
                host.clear_current_task()
            finally:
                host.scheduler.set_running(False)
                host.leave(outer)

    def _close_core(self):
        with cython.critical_section(self._host):
            if self._host.scheduler.is_running:
                raise RuntimeError("Cannot close a running event loop")
            self._host.closed = True
        self._host.close()
        self.files.clear()

    def _check_usable(self):
        self._host.check_usable()

    @property
    def _is_inherited(self):
        """Whether it was made before a fork, in the parent of this process."""
        return self._host.forks != fork_count()

    def _configure(self, bint virtual_clock, shuffle):
        self._host.timers.is_virtual = virtual_clock
        self._host.shuffle = shuffle

    def _count_job(self, int change):
        """The virtual clock stands still while a job is out on a thread."""
        with cython.critical_section(self._host):
            self._host.jobs_out += change
        if self._host.timers.is_virtual and not self._host.jobs_out:
            self._host.reactor.poller.ring()

    def _pace_clock(self, child):
        """The virtual clock is no faster than the real one while this child process runs."""
        if self._host.timers.is_virtual:
            self._host.children.append(child)
            self._host.last_jump = wl_monotonic()

    @property
    def _clock_is_virtual(self):
        return self._host.timers.is_virtual

    def _spawn(self, awaitable, name):
        return spawn_on(self._host.spawn_host(), awaitable, name, "Executor.spawn")

    def _tasks(self):
        """Every task that is not done, the workers' too."""
        cdef TaskHost workers = self._host.workers
        return self._host.tasks() + ([] if workers is None else workers.tasks())

    @property
    def _stopping(self):
        return self._host.stopping

    @_stopping.setter
    def _stopping(self, bint stopping):
        self._host.stopping = stopping

    @property
    def _debug(self):
        return self._host.debug

    @_debug.setter
    def _debug(self, bint debug):
        self._host.debug = debug

    # asyncio's own.

    def get_debug(self):
        return self._host.debug

    def time(self):
        return self._host.timers.now()

    def _write_to_self(self):
        self._host.reactor.poller.ring()

    cdef int check_call(self, callback, str method, bint any_thread) except -1:
        self._host.check_usable()
        if self._host.debug:
            if not any_thread:
                self._host.check_thread()
            if asyncio.iscoroutine(callback) or inspect.iscoroutinefunction(callback):
                raise TypeError(f"coroutines cannot be used with {method}()")
            if not callable(callback):
                raise TypeError(f"a callable object was expected by {method}(), got {callback!r}")
        return 0

    def call_soon(self, callback, *args, context=None):
        self.check_call(callback, "call_soon", False)
        if type(callback) is Wakeup:
            (<Wakeup>callback).task.unblock()
            return None
        return call_soon(self._host, callback, args, context)

    def call_soon_threadsafe(self, callback, *args, context=None):
        self.check_call(callback, "call_soon_threadsafe", True)
        return call_soon(self._host, callback, args, context)

    def call_later(self, delay, callback, *args, context=None):
        if delay is None:
            raise TypeError("delay must not be None")
        if self._timers_are_overridden:
            return self.call_at(self.time() + delay, callback, *args, context=context)
        self.check_call(callback, "call_at", False)
        return call_at(self._host, self._host.timers.now() + delay, callback, args, context)

    def call_at(self, when, callback, *args, context=None):
        if when is None:
            raise TypeError("when cannot be None")
        self.check_call(callback, "call_at", False)
        if not self._timers_are_overridden:
            return call_at(self._host, when, callback, args, context)
        delay = when - self.time()
        timer = call_at(self._host, self._host.timers.now() + delay, callback, args, context)
        (<TimerHandle>timer)._when = when
        return timer

    def create_future(self):
        cdef Promise promise = Promise.__new__(Promise)
        promise.bind(self._host)
        return promise

    def create_task(self, coro, **options):
        if self._task_factory is not None:
            # What a factory is passed differs with each Python, so leave that to asyncio.
            return asyncio.BaseEventLoop.create_task(self, coro, **options)
        self._host.check_usable()
        if self._host.debug:
            self._host.check_thread()
        return Task(coro, loop=self, **options)

    # Beneath add_reader, the sock_* methods and asyncio's own transports.

    def _add_reader(self, fd, callback, *args):
        return self.add_handler(fd, READ, callback, args)

    def _add_writer(self, fd, callback, *args):
        return self.add_handler(fd, WRITE, callback, args)

    def _remove_reader(self, fd):
        return self.remove_handler(fd, READ)

    def _remove_writer(self, fd):
        return self.remove_handler(fd, WRITE)

    cdef Handle add_handler(self, file, Direction direction, callback, tuple args):
        self._host.check_usable()
        cdef int fd = descriptor_of(file)
        cdef Handle handle = new_handle(self._host, callback, args, None)
        cancel_handler(self._host.reactor.watch(fd).set_runnable(direction, handle))
        # As on asyncio, the loop keeps the object open, and knows it even once it is closed.
        if not isinstance(file, int):
            self.files[fd, <int>direction] = file
        return handle

    cdef bint remove_handler(self, file, Direction direction) except -1:
        if self._host.closed:
            return False
        cdef int fd = descriptor_of(file)
        if fd < 0:
            fd = descriptor_before_closing(self.files.copy(), file)
        cdef Watch watch = self._host.reactor.find(fd)
        cdef bint removed = watch is not None and cancel_handler(
            watch.set_runnable(direction, None)
        )
        if self.files:
            self.files.pop((fd, <int>direction), None)
        return removed


cpdef int descriptor_of(file) except? -1:
    try:
        return file if isinstance(file, int) else int(file.fileno())
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"Invalid file object: {file!r}") from None


cdef int descriptor_before_closing(dict files, file) except -1:
    for (fd, _), known in files.items():
        if known is file:
            return fd
    raise ValueError(f"Invalid file descriptor: {descriptor_of(file)}")


cdef bint cancel_handler(Runnable old) except -1:
    # It may be in the ready queue already.
    if isinstance(old, Handle):
        (<Handle>old).cancel()
    return old is not None

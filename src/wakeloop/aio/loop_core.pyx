"""The event loop's hot methods. `wakeloop.aio` makes a whole loop of them."""

cimport cython
from cpython.method cimport PyMethod_Check

from wakeloop.ffi.capi cimport PyContext_CheckExact
from wakeloop.ffi.csrc cimport wl_monotonic
from wakeloop.aio.handle cimport Handle, TimerHandle, call_at, call_soon, new_handle
from wakeloop.aio.future cimport Promise
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Registration
from wakeloop.runtime.ready_queue cimport Runnable, fork_count
from wakeloop.aio.spawn cimport spawn_on
from wakeloop.aio.task cimport Task, Wakeup
from wakeloop.aio.task_host cimport TaskHost
from wakeloop.runtime.current_thread cimport CurrentThread

import asyncio
import inspect
import weakref

every_loop = weakref.WeakSet()


cdef class LoopCore(CurrentThread):
    """The methods of an event loop that run for each step, callback or timer."""

    def __cinit__(self):
        self.files = {}
        every_loop.add(self)

    # For wakeloop.aio, which has already made this the running loop.

    def _run_turns(self, bint only_one_task):
        self.check_usable()  # In a forked child, the start_lock may be shut for good.
        with self.start_lock, cython.critical_section(self):
            self.check_usable()
            if self.ready_queue.is_running:
                raise RuntimeError("This event loop is already running")
            self.ready_queue.set_running(True)
        cdef void* outer = self.enter()
        try:
            if only_one_task:
                return self.tick()
            self.run()
        finally:
            try:
                self.idle_work.run()
                self.clear_current_task()
            finally:
                self.ready_queue.set_running(False)
                self.leave(outer)

    def _close_core(self):
        if not CurrentThread.close(self):
            raise RuntimeError("Cannot close a running event loop")
        self.files.clear()

    def _check_usable(self):
        self.check_usable()

    @property
    def _is_inherited(self):
        """Whether it was made before a fork, in the parent of this process."""
        return self.forks != fork_count()

    def _follow_fork(self):
        """In a forked child, make it this process's own if that can be done, and say so."""
        if not self.follows_forks or self.closed or self.ready_queue.is_running:
            self.follows_forks = False
            return False
        self.follow_fork()
        return True

    def _configure(self, bint virtual_clock, shuffle):
        self.timers.is_virtual = virtual_clock
        self.shuffle = shuffle
        self.follows_forks = False  # An `Executor` has tasks and threads of the parent's.

    def _count_job(self, int change):
        """The virtual clock stands still while a job is out on a thread."""
        with cython.critical_section(self):
            self.jobs_out += change
        if self.timers.is_virtual and not self.jobs_out:
            self.reactor.poller.ring()

    def _pace_clock(self, child):
        """The virtual clock is no faster than the real one while this child process runs."""
        if self.timers.is_virtual:
            self.children.append(child)
            self.last_jump = wl_monotonic()

    @property
    def _clock_is_virtual(self):
        return self.timers.is_virtual

    def _spawn(self, awaitable, name):
        return spawn_on(self.spawn_runtime(), awaitable, name, "Executor.spawn")

    def _tasks(self):
        """Every task that is not done, the workers' too."""
        cdef TaskHost workers = self.spawn_runtime()
        return self.tasks() + ([] if workers is self else workers.tasks())

    @property
    def _stopping(self):
        return self.stopping

    @_stopping.setter
    def _stopping(self, bint stopping):
        self.stopping = stopping

    @property
    def _debug(self):
        return self.debug

    @_debug.setter
    def _debug(self, bint debug):
        self.debug = debug

    # asyncio's own.

    def get_debug(self):
        return self.debug

    def time(self):
        return self.timers.now()

    def _write_to_self(self):
        self.reactor.poller.ring()

    cdef int check_call(self, callback, str method, bint any_thread) except -1:
        self.check_usable()
        if self.debug:
            if not any_thread:
                self.check_thread()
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
        return call_soon(self, callback, args, context)

    def call_soon_threadsafe(self, callback, *args, context=None):
        self.check_call(callback, "call_soon_threadsafe", True)
        return call_soon(self, callback, args, context)

    def call_later(self, delay, callback, *args, context=None):
        if delay is None:
            raise TypeError("delay must not be None")
        if self._timers_are_overridden:
            return self.call_at(self.time() + delay, callback, *args, context=context)
        self.check_call(callback, "call_at", False)
        return call_at(self, self.timers.now() + delay, callback, args, context)

    def call_at(self, when, callback, *args, context=None):
        if when is None:
            raise TypeError("when cannot be None")
        self.check_call(callback, "call_at", False)
        if not self._timers_are_overridden:
            return call_at(self, when, callback, args, context)
        delay = when - self.time()
        timer = call_at(self, self.timers.now() + delay, callback, args, context)
        (<TimerHandle>timer)._when = when
        return timer

    def create_future(self):
        cdef Promise promise = Promise.__new__(Promise)
        promise.bind(self)
        return promise

    def create_task(self, coro, **options):
        if self._task_factory is not None:
            # What a factory is passed differs with each Python, so leave that to asyncio.
            return asyncio.BaseEventLoop.create_task(self, coro, **options)
        self.check_usable()
        if self.debug:
            self.check_thread()
        return Task(coro, loop=self, **options)

    # Beneath add_reader, the sock_* methods and asyncio's own transports.

    def _add_reader(self, fd, callback, *args, context=None):
        return self.add_handler(fd, READ, callback, args, context)

    def _add_writer(self, fd, callback, *args, context=None):
        return self.add_handler(fd, WRITE, callback, args, context)

    def _remove_reader(self, fd):
        return self.remove_handler(fd, READ)

    def _remove_writer(self, fd):
        return self.remove_handler(fd, WRITE)

    cdef Handle add_handler(self, file, Direction direction, callback, tuple args, context):
        self.check_usable()
        cdef int fd = descriptor_of(file)
        if context is None:
            context = pinned_context(callback)
        cdef Handle handle = new_handle(self, callback, args, context)
        cancel_handler(self.reactor.register(fd).set_runnable(direction, handle))
        # As on asyncio, the loop keeps the object open, and knows it even once it is closed.
        if not isinstance(file, int):
            self.files[fd, <int>direction] = file
        return handle

    cdef bint remove_handler(self, file, Direction direction) except -1:
        if self.closed:
            return False
        cdef int fd = descriptor_of(file)
        if fd < 0:
            fd = descriptor_before_closing(self.files.copy(), file)
        cdef Registration registration = self.reactor.find(fd)
        cdef bint removed = registration is not None and cancel_handler(
            registration.set_runnable(direction, None)
        )
        if self.files:
            self.files.pop((fd, <int>direction), None)
        return removed


cpdef int descriptor_of(file) except? -1:
    try:
        return file if isinstance(file, int) else int(file.fileno())
    except (AttributeError, TypeError, ValueError):
        raise ValueError(f"Invalid file object: {file!r}") from None


cdef object pinned_context(callback):
    """The context of the transport whose method this is, or None."""
    if not PyMethod_Check(callback) or not isinstance(callback.__self__, asyncio.BaseTransport):
        return None
    context = getattr(callback.__self__, "_wakeloop_context", None)
    return context if PyContext_CheckExact(context) else None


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

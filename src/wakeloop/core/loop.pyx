"""The executor's turn, and the event loop's hot methods on top of it.

A turn is asyncio's: look for I/O, add the timers that are due, then run what is queued at that
moment. `wakeloop.aio` makes a whole event loop of `LoopCore`.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.math cimport INFINITY

from wakeloop.core.capi cimport FREE_THREADED, PyCFunction, PyMethodDef, call_vector, install_method
from wakeloop.core.csrc cimport (
    wl_entry,
    wl_monotonic,
    wl_queue,
    wl_queue_begin_batch,
    wl_queue_fall_asleep,
    wl_queue_next_in_batch,
    wl_queue_set_running,
    wl_queue_wake_up,
)
from wakeloop.core.handle cimport Handle, call_at, call_soon, new_handle
from wakeloop.core.host cimport let_python_run
from wakeloop.core.poller cimport Poller, new_poller
from wakeloop.core.promise cimport Promise
from wakeloop.core.reactor cimport READ, WRITE, Direction, Watch, new_reactor
from wakeloop.core.scheduler cimport Runnable, fork_count, new_scheduler
from wakeloop.core.spawn cimport spawn_on
from wakeloop.core.task cimport Task, Wakeup, start_task
from wakeloop.core.task_host cimport TaskHost
from wakeloop.core.timers cimport new_timers

import asyncio
import inspect
import logging
import weakref

cdef enum:
    # A loop of C callbacks with no descriptors would else never let another thread have the GIL.
    TURNS_BETWEEN_BREATHS = 64

every_loop = weakref.WeakSet()

cdef object logger = logging.getLogger("asyncio")


@cython.final
cdef class LoopHost(TaskHost):
    """The host of the thread that runs the event loop."""

    def __cinit__(self):
        cdef Poller poller = new_poller()
        self.scheduler = new_scheduler(poller.bell, poller)
        self.timers = new_timers(poller, self.scheduler)
        self.reactor = new_reactor(poller, self.scheduler)
        self.home = &self.scheduler.queue.home
        self.forks = fork_count()
        self.children = []

    def __del__(self):
        # C structures point into the tasks and timers, so this must come before any is freed.
        if self.home:
            self.close()

    cdef TaskHost spawn_host(self):
        return self if self.workers is None else self.workers

    cdef int begin_turn(self, bint may_sleep) except -1:
        cdef int events = 0
        self.check_usable()
        self.turns += 1
        if self.turns % TURNS_BETWEEN_BREATHS == 0:
            let_python_run()
        PyErr_CheckSignals()
        if may_sleep and not self.scheduler.has_entries():
            events = self.sleep()
        elif self.reactor.watched:
            events = self.reactor.wait(0)
        if events or self.reactor.watched:
            self.reactor.dispatch(events)
        self.timers.fire_due()
        wl_queue_begin_batch(self.scheduler.queue)
        if self.shuffle is not None:
            self.scheduler.shuffle_tasks(self.shuffle)
        return 0

    cdef int sleep(self) except -1:
        """Wait for I/O, a timer or a wake. Returns the number of I/O events."""
        cdef wl_queue* queue = self.scheduler.queue
        cdef int events
        if FREE_THREADED:  # What other threads have dropped may be a task's last waker.
            let_python_run()
        if self.timers.is_virtual:
            events = self.reactor.wait(0)
            if events or self.jump_clock():
                return events
        cdef double seconds = self.timers.begin_sleep()
        if self.children and not self.jobs_out:
            seconds = min(seconds, self.seconds_to_jump())
        cdef bint asleep = seconds > 0 and not self.stopping and wl_queue_fall_asleep(queue)
        try:
            return self.reactor.wait(seconds if asleep else 0)
        finally:
            if asleep:
                wl_queue_wake_up(queue)
            self.timers.end_sleep()

    cdef bint jump_clock(self) except -1:
        cdef double deadline = self.timers.next_deadline()
        if self.jobs_out or deadline == INFINITY or self.scheduler.has_entries():
            return False
        if self.children:
            self.children = [child for child in self.children if child.get_returncode() is None]
            if self.children and self.seconds_to_jump() > 0:
                return False
            self.last_jump = wl_monotonic()
        self.timers.virtual_now = max(self.timers.virtual_now, deadline)
        return True

    cdef double seconds_to_jump(self) except -1:
        """While a child process runs, a jump waits for as much real time as it will skip.

        To stand still would hang a program that sleeps, or times out, and then kills its child.
        """
        cdef double skipped = self.timers.next_deadline() - self.timers.virtual_now
        return max(0.0, self.last_jump + skipped - wl_monotonic())

    cdef int run(self) except -1:
        while True:
            self.begin_turn(not self.stopping)
            self.batch = NULL if self.debug else self.scheduler.queue
            if self.batch:
                self.scheduler.run_batch(<void*>self)
            else:
                while self.scheduler.queue.batch_end:
                    self.run_one()
            if self.stopping:
                return 0

    cdef bint run_one(self) except -1:
        """Run the batch's next entry, timing it in debug mode. True if it polled a task."""
        cdef wl_entry* entry = wl_queue_next_in_batch(self.scheduler.queue)
        cdef bint is_task = entry.kind.is_task
        if not self.debug:
            entry.kind.run(entry, <void*>self)
            return is_task
        culprit = <object>entry.owner
        cdef double start = wl_monotonic()
        self.loop._current_handle = culprit if isinstance(culprit, Handle) else None
        try:
            entry.kind.run(entry, <void*>self)
        finally:
            self.loop._current_handle = None
        cdef double seconds = wl_monotonic() - start
        if seconds >= self.loop.slow_callback_duration:
            stepped = getattr(getattr(culprit, "_callback", None), "__self__", None)
            culprit = stepped if isinstance(stepped, asyncio.Task) else culprit
            logger.warning("Executing %s took %.3f seconds", repr(culprit), seconds)
        return is_task

    cdef bint tick(self) except -1:
        """Run the queue up to and including its first task, without ever sleeping."""
        cdef bint turned = False
        self.batch = NULL
        while True:
            if not self.scheduler.queue.batch_end:
                self.begin_turn(False)
                turned = True
            if self.timers.is_virtual and self.jump_clock():
                self.begin_turn(False)
            while self.scheduler.queue.batch_end:
                if self.run_one():
                    return True
            if turned and not self.scheduler.has_task():
                return False

    cdef int close(self) except -1:
        self.abandon_tasks()
        self.scheduler.close()
        self.timers.close()
        return self.reactor.close()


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
        with cython.critical_section(host):
            host.check_usable()
            if host.is_running:
                raise RuntimeError("This event loop is already running")
            host.is_running = True
        cdef void* outer = host.enter()
        wl_queue_set_running(host.scheduler.queue, True)
        try:
            if only_one_task:
                return host.tick()
            host.run()
        finally:
            wl_queue_set_running(host.scheduler.queue, False)
            try:
                host.clear_current_task()
            finally:
                host.is_running = False
                host.leave(outer)

    def _close_core(self):
        with cython.critical_section(self._host):
            if self._host.is_running:
                raise RuntimeError("Cannot close a running event loop")
            self._host.closed = True
        self._host.close()
        self.files.clear()

    def _check_usable(self):
        self._host.check_usable()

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
        timer._when = when
        return timer

    def create_future(self):
        cdef Promise promise = Promise.__new__(Promise)
        promise.bind(self._host)
        return promise

    def _create_task(self, coro, **options):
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


cdef object create_task(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    """`loop.create_task`, unpacked by hand: Cython's **options makes a dictionary each time."""
    cdef Py_ssize_t index
    cdef bint eager = False
    cdef bint usual = count == 1 and loop._task_factory is None and not loop._host.debug
    name = context = None
    if usual and keywords:
        for index, keyword in enumerate(<tuple>keywords):
            if <str>keyword == "name":
                name = <object>args[1 + index]
            elif <str>keyword == "context":
                context = <object>args[1 + index]
            elif <str>keyword == "eager_start":
                eager = <object>args[1 + index]
            else:
                usual = False
    if not usual:
        return call_vector(loop._create_task, args, count, keywords)
    return start_task(loop._host, <object>args[0], name, context, eager)


cdef PyMethodDef CREATE_TASK
CREATE_TASK.ml_name = "create_task"
CREATE_TASK.ml_meth = <PyCFunction>create_task
CREATE_TASK.ml_doc = "create_task($self, coro, **options)\n--\n\nStart a task that runs `coro`."
install_method(LoopCore, &CREATE_TASK)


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

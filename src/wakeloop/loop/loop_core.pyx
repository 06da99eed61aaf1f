"""The event loop's hot methods. `event_loop.py` makes a whole loop of them."""

cimport cython
from cpython.method cimport PyMethod_Check
from cpython.object cimport PyObject, PyObject_GenericSetAttr

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport fork_count
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport (
    METH_FASTCALL,
    METH_KEYWORDS,
    PyCFunction,
    PyContext_CheckExact,
    PySequence_Fast_ITEMS,
    call_vector,
    install_method,
)
from wakeloop.ffi.csrc cimport wl_entry, wl_monotonic, wl_waker
from wakeloop.loop.future cimport AsyncioFuture, attach
from wakeloop.loop.handle cimport Handle, TimerHandle, new_handle, queue_callback, set_timer
from wakeloop.loop.task cimport Task, Wakeup, check_context, start_on, swap_current_task
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.raw_task cimport tasks_of
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Registration, Waiter
from wakeloop.runtime.ready_queue cimport Runnable
from wakeloop.runtime.runtime cimport Runtime

import asyncio
import inspect
import itertools
import logging
import weakref

# A signal handler's exception is lost if it is raised in a finalizer. So collecting a closed loop
# runs no bytecode, as it would in a WeakSet's callback.
cdef set loop_references = set()
cdef object loop_numbers = itertools.count(1)
cdef object EAGER_TASK_FACTORY = getattr(asyncio, "eager_task_factory", None)  # From 3.12.


def every_loop():
    """Those whose `__init__` has finished, in a new list, from any thread."""
    return [loop for reference in loop_references.copy() if (loop := reference()) is not None]


cdef class LoopCore(CurrentThread):
    """The methods of an event loop that run for each step, callback or timer."""

    def __cinit__(self):
        self.files = {}
        self._follows_forks = True

    def _register(self):
        """The end of `__init__`. From now on, forks and other threads can find this loop."""
        self._number = next(loop_numbers)
        loop_references.add(weakref.ref(self, loop_references.discard))

    def __del__(self):
        # With no number, an option was refused, or there was no descriptor left.
        if self._number and not self._closed:
            asyncio.BaseEventLoop.__del__(self)

    # For event_loop.py, which has already made this the running loop.

    def _run_turns(self, bint only_one_task):
        self.check_usable()  # In a forked child, the lock may be held for good.
        with self.start_lock, cython.critical_section(self):
            self.check_usable()
            if self.ready_queue.is_running:
                raise RuntimeError("This event loop is already running")
            self.ready_queue.set_running(True)
            self.ready_queue.hides_handles = not only_one_task  # Stopping would walk the queue.
        cdef void* outer = self.enter()
        self.is_ticking = only_one_task
        try:
            if only_one_task:
                return self.tick()
            self.run()
        finally:
            self.idle_work.run()
            try:
                self.leave(outer)
            finally:
                self.ready_queue.set_running(False)
                if self.forks == fork_count():
                    swap_current_task(self, None)

    cdef int run_in_debug_mode(self, wl_entry* entry) except -1:
        culprit = <object>entry.owner
        cdef double start = wl_monotonic()
        # `EventLoop.__setattr__` is Python, so a signal could raise in it and lose the entry.
        handle = culprit if isinstance(culprit, Handle) else None
        PyObject_GenericSetAttr(self, "_current_handle", handle)
        try:
            entry.kind.run(entry, <void*>self)
        finally:
            PyObject_GenericSetAttr(self, "_current_handle", None)
        cdef double seconds = wl_monotonic() - start
        if seconds >= self.slow_callback_duration:
            stepped = getattr(getattr(culprit, "_callback", None), "__self__", None)
            culprit = stepped if isinstance(stepped, asyncio.Task) else culprit
            logger = logging.getLogger("asyncio")
            logger.warning("Executing %s took %.3f seconds", repr(culprit), seconds)
        return 0

    cdef int call_back(self, callback, argument, context) except -1:
        cdef PyObject* args = <PyObject*>argument
        queue_callback(self, callback, &args, 1, context)
        return 0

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
        if not self._follows_forks or self.closed or self.ready_queue.is_running:
            self._follows_forks = False
            return False
        self.follow_fork()
        return True

    def _configure(self, bint virtual_clock, random):
        self.timers.clock.is_virtual = virtual_clock
        if random is not None:
            self.shuffle, self.random_state = random.shuffle, hash(random.getstate()[1]) % 2**64

    def _count_job(self, int change):
        """The virtual clock stands still while a job is out on a thread."""
        with cython.critical_section(self):
            self.timers.clock.jobs_out += change
        if self.timers.clock.is_virtual and not self.timers.clock.jobs_out:
            self.reactor.poller.ring()

    def _pace_clock(self, child):
        self.timers.clock.pace(child)

    @property
    def _clock_is_virtual(self):
        return self.timers.clock.is_virtual

    def _spawn(self, awaitable, name):
        cdef Task task = Task.__new__(Task)
        return start_on(task, self.spawn_runtime(), awaitable, name, None, "Executor.spawn")

    def _tasks(self):
        """Every task that is not done, the workers' too."""
        workers = self.spawn_runtime()
        # Theirs first: one may start a task here, and then end.
        theirs = [] if workers is self else workers.tasks()
        return tasks_of(self) + theirs

    def _listed_tasks(self):
        """Our tasks in `asyncio.all_tasks()`.

        Programs cancel every task there, as `asyncio.Runner` does at its end. An owned task is left
        out, or it would have that request twice: directly, and from its owner.
        """
        cdef Task task
        return [task for task in tasks_of(self) if task._owner is None and not task._is_hidden]

    def _count_tasks(self):
        cdef Task task
        return len([task for task in tasks_of(self) if not task._is_hidden])

    def _failed_tasks(self):
        """The tasks that are still alive, and whose errors nobody has retrieved."""
        cdef Runtime runtime, workers = self.spawn_runtime()
        tasks = []
        for runtime in [self] if workers is self else [self, *workers.runtimes()]:
            tasks += [reference() for reference in runtime.failed_tasks.copy()]
        return [task for task in tasks if task is not None and task._is_unretrieved]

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
        return self.timers.clock.now()

    def _write_to_self(self):
        self.reactor.poller.ring()

    def call_soon(self, callback, *args, context=None):
        return soon(self, callback, PySequence_Fast_ITEMS(args), len(args), context, False)

    def call_soon_threadsafe(self, callback, *args, context=None):
        return soon(self, callback, PySequence_Fast_ITEMS(args), len(args), context, True)

    def call_later(self, delay, callback, *args, context=None):
        return later(self, delay, callback, PySequence_Fast_ITEMS(args), len(args), context)

    def call_at(self, when, callback, *args, context=None):
        return at(self, when, callback, PySequence_Fast_ITEMS(args), len(args), context)

    def create_future(self):
        if self._makes_asyncio_tasks:
            return asyncio.Future(loop=self)
        cdef AsyncioFuture future = AsyncioFuture.__new__(AsyncioFuture)
        attach(future, self)
        return future

    def create_task(self, coro, **options):
        if not makes_own_tasks(self):
            # What a factory is passed differs with each Python, so leave that to asyncio.
            task = asyncio.BaseEventLoop.create_task(self, coro, **options)
            self.tasks_spawned += type(task) is not Task
            return task
        options.setdefault("eager_start", self._task_factory is not None)
        return self._create_own_task(coro, **options)

    def _create_own_task(self, coro, *, name=None, context=None, eager_start=False):
        return new_task(self, coro, name, context, eager_start)

    # Beneath add_reader, the sock_* methods and asyncio's own transports.

    def _add_reader(self, fd, callback, *args, context=None):
        return self.add_handler(fd, READ, callback, args, context)

    def _add_writer(self, fd, callback, *args, context=None):
        return self.add_handler(fd, WRITE, callback, args, context)

    def _remove_reader(self, fd):
        return self.remove_handler(fd, READ)

    def _remove_writer(self, fd):
        return self.remove_handler(fd, WRITE)

    def _readable(self, int fd):
        cdef Readable future = Readable.__new__(Readable)
        future.registration = self.reactor.register(fd)
        return future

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


@cython.final
cdef class Readable(BuiltinFuture):
    """One wait for a socket to be readable. Its task runs in the turn that finds it so."""

    cdef Registration registration
    cdef Waiter waiter

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        if self.waiter is not None:  # The wake may be a stale one, and then the read fails again.
            self.do_close()
            return None
        self.waiter = Waiter.__new__(Waiter)
        self.waiter.wait(self.registration, READ, waker)
        return RawPending

    cdef int do_close(self) except -1:
        return 0 if self.waiter is None else self.waiter.cancel()


cdef inline int check_call(LoopCore loop, callback, str method, bint any_thread) except -1:
    if loop.closed or loop.forks != fork_count():
        loop.check_usable()
    if loop.debug:
        if not any_thread:
            loop.check_thread()
        if asyncio.iscoroutine(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError(f"coroutines cannot be used with {method}()")
        if not callable(callback):
            raise TypeError(f"a callable object was expected by {method}(), got {callback!r}")
    return 0


cdef inline object soon(
    LoopCore loop, callback, PyObject** args, Py_ssize_t count, context, bint any_thread
):
    check_call(loop, callback, "call_soon_threadsafe" if any_thread else "call_soon", any_thread)
    if type(callback) is not Wakeup or count != 1:
        return queue_callback(loop, callback, args, count, context)
    (<Wakeup>callback).task.unblock(<object>args[0])


cdef object later(LoopCore loop, delay, callback, PyObject** args, Py_ssize_t count, context):
    if delay is None:
        raise TypeError("delay must not be None")
    if loop._timers_are_overridden:
        arguments = [<object>args[index] for index in range(count)]
        return loop.call_at(loop.time() + delay, callback, *arguments, context=context)
    check_call(loop, callback, "call_at", False)
    return set_timer(loop, loop.timers.clock.now() + <double>delay, callback, args, count, context)


cdef object at(LoopCore loop, when, callback, PyObject** args, Py_ssize_t count, context):
    if when is None:
        raise TypeError("when cannot be None")
    check_call(loop, callback, "call_at", False)
    cdef double deadline = when
    if loop._timers_are_overridden:
        deadline = when - loop.time()
        deadline += loop.timers.clock.now()
    cdef TimerHandle timer = set_timer(loop, deadline, callback, args, count, context)
    timer._when = when
    return timer


cdef inline bint makes_own_tasks(LoopCore loop) except -1:
    """Our tasks can start eagerly too, so asyncio's factory for that need not be called."""
    factory = loop._task_factory
    return not loop._makes_asyncio_tasks and (factory is None or factory is EAGER_TASK_FACTORY)


cdef Task new_task(LoopCore loop, coroutine, name, context, bint eager):
    loop.check_usable()
    if loop.debug:
        loop.check_thread()
    check_context(context)
    cdef Task task = Task.__new__(Task)
    task.start(loop, coroutine, name, context, eager)
    return task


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
    # The old handler may be in the ready queue already, and must not run.
    if isinstance(old, Handle):
        (<Handle>old).cancel()
    return old is not None


# Vectorcall entries. `*args` would make a tuple for each call, and `**options` a dictionary. Each
# takes the usual shape of a call, and leaves any other to the `def` that it replaces.

cdef dict defs = {}


cdef object call_def(str name, loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    return call_vector(defs[name].__get__(loop), args, count, keywords)


cdef inline bint only_context(PyObject* keywords) except -1:
    return not keywords or (len(<tuple>keywords) == 1 and <str>(<tuple>keywords)[0] == "context")


cdef object call_soon(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 1 or not only_context(keywords):
        return call_def("call_soon", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return soon(loop, <object>args[0], args + 1, count - 1, context, False)


cdef object call_soon_threadsafe(
    LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords
):
    if count < 1 or not only_context(keywords):
        return call_def("call_soon_threadsafe", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return soon(loop, <object>args[0], args + 1, count - 1, context, True)


cdef object call_later(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 2 or not only_context(keywords):
        return call_def("call_later", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return later(loop, <object>args[0], <object>args[1], args + 2, count - 2, context)


cdef object call_at(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count < 2 or not only_context(keywords):
        return call_def("call_at", loop, args, count, keywords)
    context = <object>args[count] if keywords else None
    return at(loop, <object>args[0], <object>args[1], args + 2, count - 2, context)


cdef object create_task(LoopCore loop, PyObject** args, Py_ssize_t count, PyObject* keywords):
    if count != 1 or not makes_own_tasks(loop):
        return call_def("create_task", loop, args, count, keywords)
    cdef Py_ssize_t index
    cdef object eager
    name, context, eager = None, None, loop._task_factory is not None
    for index, keyword in enumerate(<tuple>keywords if keywords else ()):
        if <str>keyword == "name":
            name = <object>args[1 + index]
        elif <str>keyword == "context":
            context = <object>args[1 + index]
        elif <str>keyword == "eager_start":
            eager = <object>args[1 + index]
        else:
            return call_def("create_task", loop, args, count, keywords)
    return new_task(loop, <object>args[0], name, context, eager)


cdef int install_entry(str name, PyCFunction entry) except -1:
    defs[name] = getattr(LoopCore, name)
    return install_method(LoopCore, defs[name], entry, METH_FASTCALL | METH_KEYWORDS)


install_entry("call_soon", <PyCFunction>call_soon)
install_entry("call_soon_threadsafe", <PyCFunction>call_soon_threadsafe)
install_entry("call_later", <PyCFunction>call_later)
install_entry("call_at", <PyCFunction>call_at)
install_entry("create_task", <PyCFunction>create_task)

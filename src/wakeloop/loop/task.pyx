"""`Task`: a raw task that is also an `asyncio.Task`, and can wait on asyncio's futures."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from cpython.version cimport PY_VERSION_HEX
from libc.stdint cimport uint64_t

from wakeloop.core.awaiter cimport Awaiter, awaiter_for
from wakeloop.core.coroutine cimport as_coroutine
from wakeloop.core.thread_state cimport FULL_BUDGET, Budget, fork_count, this_thread
from wakeloop.ffi.capi cimport (
    HandledErrors,
    PyContext_CheckExact,
    PyCoro_CheckExact,
    PyObject_GenericGetDict,
    hide_handled_errors,
    install_dict,
    show_handled_errors,
    take_error,
    try_method,
)
from wakeloop.ffi.csrc cimport (
    WL_RUNNING,
    WL_SCHEDULED,
    WL_SUBMIT,
    wl_cell,
    wl_cell_act,
    wl_cell_discard,
    wl_entry,
    wl_entry_kind,
)
from wakeloop.ffi.lazy_context cimport capture_context, context_in
from wakeloop.loop.future cimport AsyncioFuture, attach, iterator_for, runtime_of
from wakeloop.runtime.cancel cimport BAD_YIELD, DUE, IDLE, LATE, ON_ASYNCIO, has_owner, must_cancel
from wakeloop.runtime.completion cimport CANCELLED, UNFINISHED, Completion, cancellation
from wakeloop.runtime.join_future cimport join_future
from wakeloop.runtime.raw_task cimport RawTask, run_entry, set_awaited, task_entry_kind
from wakeloop.runtime.ready_queue cimport note_spawn
from wakeloop.runtime.runtime cimport Runtime

import asyncio
import inspect

from wakeloop.core.errors import closed_executor, discard, needs_the_loop
from wakeloop.loop import private
from wakeloop.loop.attributes import TaskAttributes
from wakeloop.loop.private import loop_of


cdef extern from "capi.h":
    """
    #include <stdatomic.h>
    static _Atomic uint64_t wl_tasks_made;
    #define wl_next_task_number() \
        (atomic_fetch_add_explicit(&wl_tasks_made, 1, memory_order_relaxed) + 1)
    """
    uint64_t wl_next_task_number()
    PyObject** wl_context_slot(RawTask owner)
    PyObject** wl_dict_slot(Task owner)
    void wl_clear_dict(Task owner)


cdef object asyncio_task_type = asyncio.Task
cdef object current_tasks = private.current_tasks
cdef object running_loop = asyncio._get_running_loop
cdef object current_task_of = asyncio.current_task


cpdef current_task():
    """The task that is running on this thread, or None. It works on a worker too."""
    if (loop := running_loop()) is None:
        return <object>this_thread().task if this_thread().task else None
    if PY_VERSION_HEX >= 0x030E0000:
        return current_task_of(loop)
    return (<dict>current_tasks).get(loop)


cdef object swap_current_task(loop, task):
    """Make `task`, which may be None, asyncio's current one. Returns the one before."""
    if PY_VERSION_HEX >= 0x030E0000:
        return current_tasks(loop, task)
    if task is None:
        return (<dict>current_tasks).pop(loop, None)
    before = (<dict>current_tasks).get(loop)
    (<dict>current_tasks)[loop] = task
    return before


cdef int run_as_current(wl_entry* entry, void* loop) except -1:
    """Run a task of the loop as asyncio's current one."""
    cdef Task task = <Task>entry.owner
    swap_current_task(<object>loop, task)
    run_entry(entry, loop)
    if (<Runtime>loop).forks == fork_count():
        swap_current_task(<object>loop, None)
    return 0


cdef wl_entry_kind LOOP_TASK = wl_entry_kind(run_as_current, wl_cell_discard, True)


@cython.final
@cython.trashcan(True)
cdef class Task(RawTask, TaskAttributes):
    """A spawned coroutine or future, and the handle by which to await or cancel it.

    It behaves as an `asyncio.Task`, and passes for one in `isinstance`.
    """

    def __cinit__(self):
        wl_clear_dict(self)

    def __init__(self, coro, *, loop=None, name=None, context=None, eager_start=False):
        check_context(context)
        self.start(runtime_of(loop), coro, name, context, eager_start)

    cdef int prepare(self, Runtime runtime, coroutine, context) except -1:
        attach(self, runtime)
        self.coroutine = coroutine
        self.context = capture_context() if context is None else context
        return 0

    cdef int start(self, Runtime runtime, coroutine, name, context, bint eager) except -1:
        if not PyCoro_CheckExact(coroutine) and not asyncio.iscoroutine(coroutine):
            raise TypeError(f"a coroutine was expected, got {coroutine!r}")
        self.prepare(runtime, coroutine, context)
        if name is not None:
            self.name = str(name)
        elif not runtime.on_worker:  # Workers keep off the counter, until a name is asked for.
            self.number = wl_next_task_number()
        eager = eager and this_thread().runtime == <void*>runtime
        cdef const wl_entry_kind* kind = task_entry_kind() if runtime.on_worker else &LOOP_TASK
        cdef wl_cell* cell = self.bind(kind, WL_RUNNING if eager else WL_SCHEDULED)
        self._log_destroy_pending = True
        note_spawn(self)
        if not eager:
            wl_cell_act(cell, WL_SUBMIT)
            return 0
        cdef Budget outer = runtime.thread.budget
        runtime.thread.budget.left, runtime.thread.budget.enforced = FULL_BUDGET, True
        cdef HandledErrors blank
        cdef HandledErrors* hidden = hide_handled_errors(&blank)
        error = run_eagerly(self, runtime)
        show_handled_errors(&blank, hidden)
        runtime.thread.budget = outer
        if self.state != UNFINISHED:
            with cython.critical_section(self):
                self.coroutine = None
        if error is not None:
            raise error
        return 0

    cdef int run_nested(self, Runtime current_runtime) except -1:
        """Step the task inside whatever this thread is running, as an eager task or a subtask."""
        loop = None if current_runtime.on_worker else current_runtime.get_loop()
        if loop is None:
            return self.run(current_runtime)
        outer = swap_current_task(loop, self)
        try:
            return self.run(current_runtime)
        finally:
            if current_runtime.forks == fork_count():
                swap_current_task(loop, outer)

    cdef int finish(self, result) except -1:
        # asyncio drops the result of a task that cancelled itself in its last step. But that of a
        # subtask, a worker's task or a bare future may be a message which nothing else holds.
        if self.progress == DUE and self.is_spawned and type(self.coroutine) is not Awaiter:
            self.complete(CANCELLED, cancellation(None, self._cancel_message))
        return RawTask.finish(self, result)

    cdef bint is_forgotten(self) noexcept:
        if self.state == UNFINISHED:
            return self._log_destroy_pending and self.runtime is not None
        return Completion.is_forgotten(self)

    cdef int report_forgotten(self) except -1:
        if self.state == UNFINISHED:
            return self.report({"message": "Task was destroyed but it is pending!", "task": self})
        return Completion.report_forgotten(self)

    # Waiting on asyncio's futures.

    cdef bint wait_on_asyncio(self, yielded, Runtime current_runtime) except -1:
        cdef bint is_ours = type(yielded) is AsyncioFuture or type(yielded) is Task
        if (  # The usual case, in which no check could fail.
            is_ours
            and (<Completion>yielded).runtime is current_runtime
            and (<Completion>yielded)._asyncio_future_blocking
            and yielded is not self
            and self.progress == IDLE
        ):
            (<Completion>yielded)._asyncio_future_blocking = False
            set_awaited(self, ON_ASYNCIO, yielded)
            if not (<Completion>yielded).add_waiter(self, None):
                self.unblock(yielded)
            return True
        try:
            check_yielded(self, yielded, current_runtime)
            yielded._asyncio_future_blocking = False
            set_awaited(self, ON_ASYNCIO, yielded)
            if not isinstance(yielded, Completion):
                yielded.add_done_callback(self._wakeup, context=self.context)
            elif not (<Completion>yielded).add_waiter(self, None):
                self.unblock(yielded)
            if self.progress >= LATE:
                self.pass_to_asyncio(yielded)
        except BaseException as mistake:
            set_awaited(self, BAD_YIELD, mistake)
            return False
        return True

    cdef object resume_from_asyncio(self):
        awaited = self.awaited
        if self.wait == BAD_YIELD:
            return awaited
        if type(awaited) is AsyncioFuture or type(awaited) is Task:
            if (<Completion>awaited).state != UNFINISHED:
                return (<Completion>awaited).error()
        return error_of(awaited)

    @property
    def _wakeup(self):
        cdef Wakeup wakeup = Wakeup.__new__(Wakeup)
        wakeup.task = self
        return wakeup

    def call_when_done(self, function, /):
        """Call `function(task)` as this task ends, on the thread that ends it. If it has, now."""
        self.check_bound()
        if not callable(function):
            raise TypeError(f"call_when_done() needs a function, not {function!r}")
        if not self.add_waiter(function, None):
            function(self)

    # The rest of asyncio.Task, with `TaskAttributes`.

    def __await__(self):
        cdef void* here = this_thread().runtime
        if self.state == UNFINISHED and self.runtime is not None:
            # Across threads there is no loop to rely on, so the wait is by waker. So it is for an
            # owned task, which a stock task would cancel along with its wait.
            if self.runtime.on_worker or (here and (<Runtime>here).on_worker) or has_owner(self):
                return awaiter_for(join_future(self, True))
        return iterator_for(self)

    def __iter__(self):
        return self.__await__()

    def get_coro(self):
        with cython.critical_section(self):
            return self.coroutine

    def get_context(self):
        return context_in(wl_context_slot(self))

    def get_name(self):
        with cython.critical_section(self):
            if self.name is None and not self.number:
                self.number = wl_next_task_number()
            return f"Task-{self.number}" if self.name is None else self.name

    def set_name(self, value, /):
        name = str(value)
        with cython.critical_section(self):
            self.name = name

    @property
    def __class__(self):
        return asyncio_task_type

    @property
    def __dict__(self):
        return PyObject_GenericGetDict(self, NULL)

    @property
    def _may_move(self):
        """Whether another thread could step the task while the caller reads its frames."""
        if self.state != UNFINISHED or self.runtime is None:
            return False
        return self.runtime.on_worker or this_thread().runtime != <void*>self.runtime

    @property
    def _waiting_since(self):
        return self.waiting_since

    @property
    def _coro(self):
        return self.get_coro()

    @_coro.setter
    def _coro(self, coroutine):
        # greenback wraps a task's coroutine. With no setter, greenback would write to our memory.
        if self._may_move and self.runtime.ready_queue is not None:
            if self.runtime.on_worker or self.runtime.ready_queue.is_running:
                raise RuntimeError(f"only the thread that runs {self!r} can replace its _coro")
        with cython.critical_section(self):
            _freed_after_the_lock, self.coroutine = self.coroutine, coroutine

    # anyio's cancel scopes read these two.

    @property
    def _must_cancel(self):
        return self.state == UNFINISHED and must_cancel(self)

    @property
    def _fut_waiter(self):
        with cython.critical_section(self):
            return None if self.wait == BAD_YIELD else self.awaited


cdef Task sample = Task.__new__(Task)
install_dict(sample, wl_dict_slot(sample))
sample = None  # Or a search of the heap would find it.


@cython.final
@cython.freelist(16)
cdef class Wakeup:
    """The done-callback that a task gives one of asyncio's own futures.

    `call_soon` knows it, and queues the task in its place. A callback that then woke the task
    would be a turn late, and out of asyncio's order.
    """

    def __call__(self, future):
        self.task.unblock(future)

    def __repr__(self):
        return "Task.task_wakeup"


cdef object run_eagerly(Task task, Runtime runtime):
    """Returns what the step raises: a `finally` block would undo `show_handled_errors`."""
    try:
        task.run_nested(runtime)
    except BaseException as error:
        return error


cdef object error_of(future):
    """What `future.result()` raises, or None. The error gains no frame, and keeps its context."""
    cdef HandledErrors blank
    cdef HandledErrors* hidden = hide_handled_errors(&blank)  # The loop's caller may have one.
    cdef PyObject* result = try_method(future, "result")
    error = None if result else take_error()
    show_handled_errors(&blank, hidden)
    Py_XDECREF(result)
    return error


cdef int check_yielded(Task task, yielded, Runtime current_runtime) except -1:
    blocking = getattr(yielded, "_asyncio_future_blocking", None)
    if blocking is None and inspect.isgenerator(yielded):
        raise RuntimeError(
            f"yield was used instead of yield from for generator in task {task!r} with {yielded!r}"
        )
    if blocking is None:
        raise RuntimeError(f"Task got bad yield: {yielded!r}")
    if yielded is task or type(yielded) is Awaiter:  # An Awaiter here is a self-join.
        task._asyncio_future_blocking = False
        raise RuntimeError(f"Task cannot await on itself: {task!r}")
    if current_runtime.on_worker or current_runtime.get_loop() is None:
        yielded._asyncio_future_blocking = False
        raise needs_the_loop(task.get_name(), yielded)
    if loop_of(yielded) is not current_runtime.get_loop():
        raise RuntimeError(f"Task {task!r} got Future {yielded!r} attached to a different loop")
    if not blocking:
        raise RuntimeError(
            f"yield was used instead of yield from in task {task!r} with {yielded!r}"
        )
    return 0


cdef int check_context(context) except -1:
    if context is not None and not PyContext_CheckExact(context):
        raise TypeError(f"a task's context must be a contextvars.Context, not {context!r}")
    return 0


cdef Task start_on(Task task, Runtime runtime, awaitable, name, context, str caller):
    """Start a new task that runs any awaitable. With no context, it copies the current one."""
    if runtime.closed or runtime.forks != fork_count():
        discard(awaitable)
        if not runtime.closed:
            runtime.check_usable()
        raise closed_executor(caller)
    task.start(runtime, as_coroutine(awaitable, caller), name, context, False)
    return task

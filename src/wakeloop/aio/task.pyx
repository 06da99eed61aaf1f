"""A task: the step that polls its coroutine.

Only the thread that has moved the cell to RUNNING may step a task. Whatever other threads read or
write is under the task's critical section.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from wakeloop.aio.private cimport set_current_task
from wakeloop.ffi.capi cimport (
    CACHE_LINE,
    PYGEN_ERROR,
    PYGEN_RETURN,
    PyContext_CheckExact,
    PyContext_Enter,
    PyContext_Exit,
    PyCoro_CheckExact,
    PyErr_GetHandledException,
    PyErr_SetHandledException,
    PyIter_Send,
    PySendResult,
    prefetch,
    steal,
    take_error,
    throw_into,
    try_method,
)
from wakeloop.ffi.lazy_context cimport UNMADE, capture_context, make_context
from wakeloop.ffi.csrc cimport (
    WL_RUNNING,
    WL_SCHEDULED,
    WL_SUBMIT,
    wl_cell,
    wl_cell_act,
    wl_cell_discard,
    wl_cell_park,
    wl_cell_start,
    wl_entry,
    wl_entry_kind,
    wl_queue,
    wl_queue_task_is_next,
    wl_waker,
    wl_waker_vtable,
    wl_waker_wake_by_ref,
)
from wakeloop.core.future cimport FULL_BUDGET, Awaiter, Budget, Future, awaiter_for
from wakeloop.runtime.runtime cimport Runtime, current_runtime
from wakeloop.aio.join cimport Join
from wakeloop.aio.future cimport (
    CANCELLED,
    RAISED,
    SUCCEEDED,
    UNSETTLED,
    Promise,
    allow_attributes,
    cancellation,
    runtime_of,
    raised,
)
from wakeloop.runtime.ready_queue cimport task_vtable, this_thread
from wakeloop.aio.task_host cimport TaskHost
from wakeloop.aio.waiting cimport BLOCKED, LEAF, MISTAKE, NOTHING, WaitingTask

import asyncio
import inspect
from asyncio import CancelledError

from wakeloop.aio import attributes as task_display
from wakeloop.aio.private import loop_of, task_get_stack, task_print_stack, task_repr
from wakeloop.core.errors import needs_the_loop


cdef extern from "lazy_context.h":
    void wl_unmake_context_of(Task owner)


cdef enum:
    TASKS_THAT_FIT_IN_CACHE = 256

cdef object AsyncioTask = asyncio.Task
cdef object current_task = asyncio.current_task
cdef const wl_waker_vtable* TASK_VTABLE = task_vtable()


cdef class Observer:
    """What a tracer is told, on the thread where it happens."""

    cdef int spawned(self, Task task) except -1:
        return 0

    cdef int step_began(self, Task task) except -1:
        return 0

    cdef int polled(self, Task task, Future future, bint ready) except -1:
        return 0

    cdef int step_ended(self, Task task) except -1:
        return 0


cdef void* observer = NULL


cdef void set_observer(Observer new) noexcept:
    """An observer is never freed, since a step on another thread may be using it."""
    global observer
    if new is not None:
        Py_INCREF(new)
    observer = NULL if new is None else <void*>new


cdef int run_entry(wl_entry* entry, void* runtime) except -1:
    """What the hot loop calls for a task that it has taken from its queue."""
    cdef wl_queue* batch = (<TaskHost>runtime).batch
    cdef bint task_is_next = batch and wl_queue_task_is_next(batch)
    cdef Task task
    if task_is_next and (<TaskHost>runtime).unfinished > TASKS_THAT_FIT_IN_CACHE:
        warm_up(batch.local.head)
    if wl_cell_start(<wl_cell*>entry):
        task = <Task>entry.owner
        if task.wait == BLOCKED:  # A waker left over from an earlier await.
            wl_cell_park(task.cell, False)
        else:
            if not (<TaskHost>runtime).on_worker:
                set_current_task(<object>runtime, task)
                (<TaskHost>runtime).task_is_current = True
            task.run(<TaskHost>runtime)
            # Freeing a finished task runs finalizers, which must not see the next one as current.
            task_is_next &= task.state == UNSETTLED
    # A task that follows at once overwrites the current task, which halves the cost of keeping it.
    if not task_is_next:
        (<TaskHost>runtime).clear_current_task()
    return 0


@cython.nonecheck(False)
cdef inline void warm_up(wl_entry* upcoming) noexcept:
    """With thousands of tasks, a step is mostly cache misses. Take them a step early."""
    cdef char* coroutine = <char*><void*>(<Task>upcoming.owner).coroutine
    cdef wl_entry* later = upcoming.next
    prefetch(coroutine)
    prefetch(coroutine + CACHE_LINE)
    prefetch(coroutine + 2 * CACHE_LINE)
    prefetch(<void*>(<Task>upcoming.owner).context)
    prefetch(<void*>(<Task>upcoming.owner).waiter)
    if later:
        prefetch(later.owner)
        prefetch(<char*>later.owner + CACHE_LINE)
        prefetch(<char*>later.owner + 2 * CACHE_LINE)
        prefetch(later.next)


cdef wl_entry_kind TASK = wl_entry_kind(run_entry, wl_cell_discard, True)


@cython.final
cdef class Task(WaitingTask):
    """A spawned coroutine or future, and the handle by which to await or cancel it.

    It behaves as an `asyncio.Task`, and passes for one in `isinstance`.
    """

    def __init__(self, coro, *, loop=None, name=None, context=None, eager_start=False):
        self.start(<TaskHost?>runtime_of(loop), coro, name, context, eager_start)

    cdef int start(self, TaskHost runtime, coroutine, name, context, bint eager) except -1:
        if not PyCoro_CheckExact(coroutine) and not asyncio.iscoroutine(coroutine):
            raise TypeError(f"a coroutine was expected, got {coroutine!r}")
        if context is not None and not PyContext_CheckExact(context):
            raise TypeError(f"a task's context must be a contextvars.Context, not {context!r}")
        self.bind(runtime)
        self.coroutine = coroutine
        self.context = capture_context() if context is None else context
        if name is None:
            self.number = runtime.take_number()
        else:
            self.name = str(name)
        eager = eager and this_thread().runtime == <void*>runtime
        cdef wl_cell* cell = runtime.adopt(self, &TASK, WL_RUNNING if eager else WL_SCHEDULED)
        self.log_destroy_pending = True
        cdef void* watcher = observer
        if watcher:
            (<Observer>watcher).spawned(self)
        if eager:
            return self.run_eagerly(runtime)
        wl_cell_act(cell, WL_SUBMIT)
        return 0

    cdef int run_eagerly(self, TaskHost runtime) except -1:
        cdef Budget outer_budget = runtime.budget[0]
        outer = current_task(runtime.get_loop())
        set_current_task(runtime.get_loop(), self)
        try:
            self.run(runtime)
        finally:
            runtime.budget[0] = outer_budget
            set_current_task(runtime.get_loop(), outer)
            if self.state != UNSETTLED:
                with cython.critical_section(self):
                    self.coroutine = None
        return 0

    # Stepping.

    cdef int run(self, TaskHost runner) except -1:
        """Step a RUNNING task in its context, and leave it parked or done."""
        cdef wl_cell* cell = self.cell
        cdef wl_waker waker = wl_waker(cell, TASK_VTABLE)
        cdef void* watcher = observer
        cdef bint lost = False
        cdef bint was_unmade
        cdef Pause pause
        while True:
            was_unmade = <PyObject*>self.context == UNMADE
            if was_unmade:
                self.context = make_context()
            if PyContext_Enter(self.context) < 0:
                return self.fail(take_error())
            runner.budget[0] = Budget(FULL_BUDGET, True, watcher != NULL)
            try:
                if watcher:
                    (<Observer>watcher).step_began(self)
                if lost:
                    (<Awaiter>self.waiter).report_lost_wake()
                pause = self.step(runner)
                if pause == AGAIN:
                    wl_waker_wake_by_ref(&waker)
            finally:
                runner.budget.enforced = runner.budget.no_shortcuts = False
                if watcher:
                    (<Observer>watcher).step_ended(self)
                if PyContext_Exit(self.context) < 0:
                    take_error()
                elif was_unmade:
                    wl_unmake_context_of(self)
            # Parking comes last: from then on another worker may be running this task.
            if pause == FINISHED or wl_cell_park(cell, pause == FOR_WAKER):
                return 0
            lost = True

    cdef Pause step(self, TaskHost runner) except BROKEN:
        """Resume the coroutine, again and again while what it awaits is ready."""
        cdef PyObject* out = NULL
        cdef PySendResult status
        error = None
        if self.wait == LEAF:
            # Cancelling is looked at before a poll, never after: a value once returned arrives.
            if self.must_cancel and not self.pass_cancellation_on():
                error = self.take_cancellation(None)
            elif not self.poll_leaf(<Awaiter>self.waiter):
                return FOR_WAKER
        else:
            if self.wait != NOTHING:
                error = self.waiter_error()
            if self.must_cancel:
                error = self.take_cancellation(error)

        while True:
            if self.wait != NOTHING:
                self.set_waiter(NOTHING, None)
            # CPython does not guard a coroutine that was spawned twice against two threads.
            with cython.critical_section(self.coroutine):
                if error is None:
                    status = PyIter_Send(self.coroutine, None, &out)
                else:
                    status = throw_into(self.coroutine, error, &out)
            if status == PYGEN_ERROR:
                self.fail(take_error())
                return FINISHED
            yielded, error = steal(out), None
            if status == PYGEN_RETURN:
                self.finish(yielded)
                return FINISHED
            if yielded is None:  # asyncio.sleep(0)
                return AGAIN
            if type(yielded) is not Awaiter:
                return FOR_ASYNCIO if self.block_on(yielded, runner) else AGAIN
            if runner.on_worker and is_join_of(<Awaiter>yielded, self):
                self.set_waiter(MISTAKE, RuntimeError(f"Task cannot await on itself: {self!r}"))
                return AGAIN
            self.set_waiter(LEAF, yielded)
            if self.must_cancel or runner.budget.left <= 0:
                return AGAIN
            runner.budget.left -= 1
            if not self.poll_leaf(<Awaiter>yielded):
                return FOR_WAKER

    cdef bint poll_leaf(self, Awaiter awaiter) except -1:
        # The waker is only lent, so a poll that does not keep it costs no atomic operation.
        cdef wl_waker waker = wl_waker(self.cell, TASK_VTABLE)
        cdef bint ready = awaiter.poll(&waker, None)
        cdef void* watcher = observer
        if watcher:
            (<Observer>watcher).polled(self, awaiter.future, ready)
        return ready

    cdef bint block_on(self, yielded, TaskHost runner) except -1:
        """Wait for the asyncio future that the coroutine yielded. False if that is a mistake."""
        if (
            (type(yielded) is Promise or type(yielded) is Task)
            and (<Promise>yielded).runtime is runner
            and (<Promise>yielded).blocking
            and yielded is not self
            and not self.must_cancel
        ):
            (<Promise>yielded).blocking = False
            self.set_waiter(BLOCKED, yielded)
            if not (<Promise>yielded).listen(self, None):
                self.unblock()
            return True
        try:
            check_yielded(self, yielded, runner)
            yielded._asyncio_future_blocking = False
            self.set_waiter(BLOCKED, yielded)
            if not isinstance(yielded, Promise):
                yielded.add_done_callback(self._wakeup, context=self.context)
            elif not (<Promise>yielded).listen(self, None):
                self.unblock()
            if self.must_cancel:
                self.pass_cancellation_on()
        except BaseException as mistake:
            self.set_waiter(MISTAKE, mistake)
            return False
        return True

    cdef object waiter_error(self):
        if self.wait == MISTAKE:
            return self.waiter
        if type(self.waiter) is Promise or type(self.waiter) is Task:
            if (<Promise>self.waiter).state != UNSETTLED:
                return (<Promise>self.waiter).error()
        return error_of(self.waiter)

    # Finishing. The outcome comes first: whoever finds a runtime with no tasks expects them done.

    cdef int finish(self, result) except -1:
        try:
            # asyncio drops the result of a task that cancelled itself in its last step. But that
            # of a worker's task, or of a bare future, may be a message which nothing else holds.
            if self.must_cancel and not self.runtime.on_worker and type(self.coroutine) is not Awaiter:
                self.must_cancel = False
                return self.settle(CANCELLED, cancellation(None, self._cancel_message))
            return self.settle(SUCCEEDED, result)
        finally:
            self.retire()

    cdef int fail(self, error) except -1:
        try:
            if isinstance(error, CancelledError):
                return self.settle(CANCELLED, cancellation(error, None))
            self.settle(RAISED, raised(error))
        finally:
            self.retire()
        if isinstance(error, (KeyboardInterrupt, SystemExit)):
            raise error
        return 0

    # The rest of asyncio.Task.

    cdef object iterator(self):
        cdef Runtime here
        if self.state == UNSETTLED:
            self.check_bound()
            here = current_runtime()
            # Across threads there is no loop to rely on, so the wait is by waker.
            if self.runtime.on_worker or (here is not None and here.on_worker):
                return awaiter_for(Join(self))
        return Promise.iterator(self)

    def get_coro(self):
        with cython.critical_section(self):
            return self.coroutine

    def get_context(self):
        if <PyObject*>self.context == UNMADE:
            self.context = make_context()
        return self.context

    def get_name(self):
        with cython.critical_section(self):
            return f"Task-{self.number}" if self.name is None else self.name

    def set_name(self, value, /):
        name = str(value)
        with cython.critical_section(self):
            self.name = name

    def get_stack(self, *, limit=None):
        return (task_display.get_stack if may_move(self) else task_get_stack)(self, limit)

    def print_stack(self, *, limit=None, file=None):
        (task_display.print_stack if may_move(self) else task_print_stack)(self, limit, file)

    def set_result(self, result, /):
        raise RuntimeError("Task does not support set_result operation")

    def set_exception(self, exception, /):
        raise RuntimeError("Task does not support set_exception operation")

    def __repr__(self):
        if self.coroutine is None and self.state == UNSETTLED:
            return "<Task uninitialized>"
        return task_display.describe(self) if may_move(self) else task_repr(self)

    @property
    def __class__(self):
        return AsyncioTask

    @property
    def _coro(self):
        return self.get_coro()

    @_coro.setter
    def _coro(self, coroutine):
        # greenback wraps a task's coroutine. Without a setter it would write to our memory.
        if may_move(self) and (self.runtime.on_worker or self.runtime.ready_queue.is_running):
            raise RuntimeError(f"only the thread that runs {self.get_name()} can replace its _coro")
        with cython.critical_section(self):
            _freed_after_the_lock, self.coroutine = self.coroutine, coroutine

    @property
    def _log_destroy_pending(self):
        return <bint>self.log_destroy_pending

    @_log_destroy_pending.setter
    def _log_destroy_pending(self, bint wanted):
        self.log_destroy_pending = wanted

    @property
    def _wakeup(self):
        cdef Wakeup wakeup = Wakeup.__new__(Wakeup)
        wakeup.task = self
        return wakeup


allow_attributes(Task)


@cython.final
@cython.freelist(16)
cdef class Wakeup:
    """The done-callback that a task gives a stock future.

    `call_soon` knows it, and queues the task in its place. A callback that then woke the task
    would be a turn late, and out of asyncio's order.
    """

    def __call__(self, future):
        self.task.unblock()

    def __repr__(self):
        return "Task.task_wakeup"


cdef object error_of(future):
    """What `future.result()` raises, or None. The error gains no frame, and keeps its context."""
    cdef PyObject* being_handled = PyErr_GetHandledException()  # By the loop's caller.
    if being_handled:
        PyErr_SetHandledException(NULL)
    cdef PyObject* result = try_method(future, "result")
    error = None if result else take_error()
    if being_handled:
        PyErr_SetHandledException(being_handled)
    Py_XDECREF(being_handled)
    Py_XDECREF(result)
    return error


cdef bint may_move(Task task) except -1:
    """Whether another thread could step it while this one looks."""
    if task.state != UNSETTLED or task.runtime is None:
        return False
    return task.runtime.on_worker or this_thread().runtime != <void*>task.runtime


cdef inline bint is_join_of(Awaiter awaiter, Task task) except -1:
    return type(awaiter.future) is Join and (<Join>awaiter.future).promise is task


cdef int check_yielded(Task task, yielded, TaskHost runner) except -1:
    blocking = getattr(yielded, "_asyncio_future_blocking", None)
    if blocking is None and inspect.isgenerator(yielded):
        raise RuntimeError(
            f"yield was used instead of yield from for generator in task {task!r} with {yielded!r}"
        )
    if blocking is None:
        raise RuntimeError(f"Task got bad yield: {yielded!r}")
    if runner.on_worker:
        yielded._asyncio_future_blocking = False
        raise needs_the_loop(task.get_name(), yielded)
    if loop_of(yielded) is not runner.get_loop():
        raise RuntimeError(f"Task {task!r} got Future {yielded!r} attached to a different loop")
    if not blocking:
        raise RuntimeError(
            f"yield was used instead of yield from in task {task!r} with {yielded!r}"
        )
    if yielded is task:
        task.blocking = False
        raise RuntimeError(f"Task cannot await on itself: {task!r}")
    return 0


cdef Task start_task(TaskHost runtime, coroutine, name, context, bint eager):
    cdef Task task = Task.__new__(Task)
    task.start(runtime, coroutine, name, context, eager)
    return task

"""A task: a coroutine, the cell that its wakers point at, and the step that polls it.

Only the thread that has moved the cell to RUNNING may step a task. Whatever other threads read or
write is under the task's critical section. A runtime holds each of its tasks, in a list, from
spawn until done.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint64_t

from wakeloop.core.asyncio_bridge cimport is_cancelled_error
from wakeloop.core.awaiter cimport Awaiter, resume_coroutine, set_resuming
from wakeloop.core.thread_state cimport FULL_BUDGET, Budget, ThreadState, fork_count
from wakeloop.ffi.capi cimport (
    PYGEN_ERROR,
    PYGEN_RETURN,
    PyCoro_CheckExact,
    PySendResult,
    steal,
    take_error,
)
from wakeloop.ffi.csrc cimport (
    wl_cell,
    wl_cell_discard,
    wl_cell_finish,
    wl_cell_free_spares,
    wl_cell_new,
    wl_cell_park,
    wl_cell_start,
    wl_cell_yield,
    wl_entry,
    wl_entry_kind,
    wl_waker,
    wl_waker_vtable,
    wl_waker_wake_by_ref,
)
from wakeloop.ffi.lazy_context cimport enter_context, leave_context
from wakeloop.runtime.cancel cimport (
    ASYNCIO_DONE,
    KEPT,
    LATE,
    NOTHING,
    ON_ASYNCIO,
    ON_FUTURE,
    PASSED,
    Cancellable,
    Wait,
    must_cancel,
)
from wakeloop.runtime.completion cimport CANCELLED, RAISED, SUCCEEDED, cancellation, raised
from wakeloop.runtime.ready_queue cimport Observer, observer, task_vtable
from wakeloop.runtime.runtime cimport Runtime


cdef extern from "capi.h":
    PyObject** wl_context_slot(RawTask owner)


# How asyncio, anyio, sniffio and aiohttp say that they have found no loop.
cdef tuple NO_LOOP = (
    "no running event loop",
    "no current event loop",
    "is bound to a different event loop",
    "'NoneType' object has no attribute 'create_future'",
    "any asynchronous event loop",
    "unknown async library",
    "should be used inside a task",
)
cdef const wl_waker_vtable* TASK_VTABLE = task_vtable()
cdef wl_entry_kind TASK = wl_entry_kind(run_entry, wl_cell_discard, True)


cdef const wl_entry_kind* task_entry_kind() noexcept:
    return &TASK


cdef int run_entry(wl_entry* entry, void* current_runtime) except -1:
    """What a run loop calls for a task that it has taken from its queue."""
    if not wl_cell_start(<wl_cell*>entry):
        return 0
    cdef RawTask task = <RawTask>entry.owner
    cdef Budget* budget = &(<Runtime>current_runtime).thread.budget
    if is_blocked(task):
        return 0
    budget.left, budget.enforced = FULL_BUDGET, True
    try:
        task.run(<Runtime>current_runtime)
    finally:
        budget.enforced = False
    return (<Runtime>current_runtime).meter.end_step(task)


cdef bint is_blocked(RawTask task) noexcept:
    """Whether only a waker left from an earlier `await` woke the task. If so, parks it again."""
    return task.wait == ON_ASYNCIO and wl_cell_park(task.cell, False)


cdef class RawTask(Cancellable):
    cdef int run(self, Runtime current_runtime) except -1:
        """Step a RUNNING task in its context. Then park it, unless it has finished."""
        cdef wl_cell* cell = self.cell
        cdef StepResult result = BROKEN
        try:
            result = step_in_context(self, current_runtime)
            # Parking comes last: from then on another worker may be running this task.
            while result == NEEDS_WAKER and not wl_cell_park(cell, True):
                result = BROKEN
                (<Awaiter>self.awaited).lose_wake()
                result = step_in_context(self, current_runtime)
        finally:
            if result == BLOCKED:
                wl_cell_park(cell, False)
            # A signal handler's exit can break a step off. Left RUNNING, the task could never end.
            elif result == YIELDED or (result == BROKEN and self.cell):
                wl_cell_yield(cell)
        return 0

    cdef StepResult step(self, Runtime current_runtime) except BROKEN:
        """Poll what the coroutine waits on. For as long as that is ready, resume the coroutine.

        Not every `await` comes here. While the task has budget, `Awaiter.resume` first tries the
        future by itself, and yields to this step only if that is not ready.
        """
        cdef PyObject* out = NULL
        cdef PySendResult status
        cdef StepResult result = CONTINUE
        while result == CONTINUE:
            if self.wait == ON_FUTURE and not poll_awaited(self):
                return NEEDS_WAKER
            error = end_wait(self, current_runtime.thread)
            status = resume_coroutine(current_runtime.thread, self.coroutine, error, &out)
            error = None
            if status == PYGEN_RETURN:
                self.finish(steal(out))
                return FINISHED
            if status == PYGEN_ERROR:
                self.fail(take_error())
                return FINISHED
            result = begin_wait(self, steal(out), current_runtime)
        return result

    # Finishing. The outcome comes first: whoever finds a runtime with no tasks expects them done.

    cdef int finish(self, result) except -1:
        try:
            return self.complete(SUCCEEDED, result)
        finally:
            self.release()

    cdef int fail(self, error) except -1:
        try:
            if is_cancelled_error(error):
                if not self.waiting_since and PyCoro_CheckExact(self.coroutine):
                    free_arguments(error)
                return self.complete(CANCELLED, cancellation(error, None))
            if self.runtime.on_worker:
                explain_missing_loop(error)
            self.complete(RAISED, raised(error))
        finally:
            self.release()
        if self.is_spawned:
            self.runtime.failed_tasks.add(PyWeakref_NewRef(self, self.runtime.failed_tasks.discard))
            if stops_the_run(self, error):
                raise error
        return 0

    cdef void wake(self) noexcept:
        cdef wl_waker waker
        with cython.critical_section(self):
            if self.cell:
                waker = wl_waker(self.cell, TASK_VTABLE)
                wl_waker_wake_by_ref(&waker)

    # Waiting on asyncio's futures, which cannot be polled. `Task` fills in the first two.

    cdef bint wait_on_asyncio(self, yielded, Runtime current_runtime) except -1:
        """Set `wait` to ON_ASYNCIO and return True, or to BAD_YIELD and return False."""
        raise NotImplementedError

    cdef object resume_from_asyncio(self):
        """The error to throw into the coroutine, or None."""
        raise NotImplementedError

    cdef int unblock(self, future) except -1:
        if self.runtime.debug:
            self.runtime.check_thread()
        with cython.critical_section(self):
            if self.wait == ON_ASYNCIO and self.awaited is future:
                self.wait = ASYNCIO_DONE
                self.wake()
        return 0

    # Belonging to a runtime.

    cdef wl_cell* bind(self, const wl_entry_kind* kind, uint64_t state) except NULL:
        """Join the runtime's list, and get a cell, which the caller must then submit or run."""
        cdef Runtime runtime = self.runtime
        cdef wl_cell* cell
        with cython.critical_section(runtime):
            runtime.check_usable()
            cell = wl_cell_new(runtime.scheduler, &runtime.spare_cells, kind, <void*>self, state)
            if not cell:
                raise MemoryError
            self.cell, self.is_spawned = cell, True
            runtime.tasks_spawned += 1
            runtime.tasks_alive += 1
            self.older, runtime.newest_task = <RawTask>runtime.newest_task, self
            if self.older is not None:
                self.older.newer = <void*>self
        return cell

    cdef int release(self) except -1:
        """Give up the cell, and leave the runtime's list."""
        cdef Runtime runtime = self.runtime
        cdef wl_cell* cell
        with cython.critical_section(self):
            cell, self.cell = self.cell, NULL
        if cell and not self.is_spawned:
            wl_cell_finish(cell, NULL)
        elif cell:
            with cython.critical_section(runtime):
                wl_cell_finish(cell, &runtime.spare_cells)
                runtime.tasks_alive -= 1
                older, self.older = self.older, None
                if older is not None:
                    older.newer = self.newer
                if self.newer:
                    (<RawTask>self.newer).older = older
                else:
                    runtime.newest_task = older
        return 0


# The three parts of a step.

cdef inline bint poll_awaited(RawTask task) except -1:
    """Poll the future that the task waits on, and say whether the coroutine can be resumed."""
    cdef bint is_ready
    if task.progress == LATE:  # A timeout has expired, but a value that is ready still arrives.
        is_ready = poll_future(task)
        with cython.critical_section(task):
            if task.progress == LATE:  # As PASSED, `end_wait` sees whether a value came instead.
                task.progress = PASSED if is_ready else KEPT
        if is_ready:
            return True
    # A request is never passed on after a poll that was ready, since that would drop the value.
    if must_cancel(task):
        task.pass_to_future(<Awaiter>task.awaited)
    return poll_future(task)


cdef inline bint poll_future(RawTask task) except -1:
    # The waker is only lent, so a poll that does not keep it costs no atomic operation.
    cdef wl_waker waker = wl_waker(task.cell, TASK_VTABLE)
    cdef bint ready = (<Awaiter>task.awaited).poll(&waker, None)
    cdef void* watcher = observer
    if watcher and ready:
        (<Observer>watcher).wait_ended(task, <Awaiter>task.awaited)
    return ready


cdef inline object end_wait(RawTask task, ThreadState* thread):
    """The task's wait is over. Returns an error to throw into the coroutine, or None."""
    error = None
    if task.wait == ON_FUTURE:  # The awaiter holds the outcome, even if that is a cancellation.
        set_resuming(thread, <Awaiter>task.awaited)
    elif task.wait != NOTHING:
        error = task.resume_from_asyncio()
        if must_cancel(task) or (task.progress == LATE and is_cancelled_error(error)):
            error = task.deliver(error)
    elif task.progress >= LATE:  # It has not started, or has only yielded.
        if not task.waiting_since and type(task.coroutine) is Awaiter:
            # It is new, and runs a `Future` and no coroutine. With no budget, the awaiter yields at
            # once, and the future is then told of the request by its `begin_cancel`.
            thread.budget.left = 0
        else:
            error = task.deliver(None)
    while task.wait != NOTHING:  # Until `wait` is NOTHING, another thread can pass on a request.
        if task.progress == PASSED:
            task.settle_passed()
        with cython.critical_section(task):
            if task.progress == LATE:
                task.keep_for_next_await(None)
            if task.progress != PASSED:
                task.wait, task.awaited = NOTHING, None
    return error


cdef inline StepResult begin_wait(RawTask task, yielded, Runtime current_runtime) except BROKEN:
    """Note what the coroutine has yielded. CONTINUE means that it is a future to poll now."""
    task.waiting_since = current_runtime.meter.now
    if yielded is None:  # `yield_now()` and `asyncio.sleep(0)` yield nothing.
        return YIELDED
    if type(yielded) is not Awaiter or (<Awaiter>yielded).future.awaited_task() is task:
        return BLOCKED if task.wait_on_asyncio(yielded, current_runtime) else YIELDED
    set_awaited(task, ON_FUTURE, yielded)
    return CONTINUE if spend_budget(task, &current_runtime.thread.budget) else YIELDED


cdef inline bint spend_budget(RawTask task, Budget* budget) noexcept:
    """False if the task has awaited so many ready futures that the others must have a turn."""
    if not budget.enforced:
        return True
    # A request may overdraw the budget, so that it reaches this wait before other tasks run.
    if budget.left <= (-FULL_BUDGET if must_cancel(task) else 0):
        return False
    budget.left -= 1
    return True


cdef inline StepResult step_in_context(RawTask task, Runtime current_runtime) except BROKEN:
    """A step, inside the task's context variables, and in sight of the tracer if there is one."""
    cdef void* watcher = observer
    cdef bint skip_poll_now = current_runtime.thread.budget.skip_poll_now
    cdef StepResult result
    cdef void* outer
    cdef int entered = enter_context(wl_context_slot(task))
    if entered < 0:
        task.fail(take_error())
        return FINISHED
    outer, current_runtime.thread.task = current_runtime.thread.task, <void*>task
    try:
        if watcher:
            current_runtime.thread.budget.skip_poll_now = True
            (<Observer>watcher).step_began(task)
        result = task.step(current_runtime)
        if watcher and result == YIELDED:
            task.wake()  # So that the trace shows why the task runs again.
    finally:
        current_runtime.thread.task = outer
        if watcher:
            current_runtime.thread.budget.skip_poll_now = skip_poll_now
            (<Observer>watcher).step_ended(task)
        if leave_context(wl_context_slot(task), entered) < 0:
            take_error()
    return result


cdef void set_awaited(RawTask task, Wait wait, awaited) noexcept:
    with cython.critical_section(task):
        task.wait, task.awaited = wait, awaited


# Failures. These run no Python code, in which a signal handler's error could replace the task's.

cdef bint stops_the_run(RawTask task, error) noexcept:
    """Whether the task's error also leaves the run loop, as an exit does on asyncio."""
    # After a fork, the task that would have taken the exit can no longer run.
    if task.keeps_exit and task.runtime.forks == fork_count():
        return isinstance(error, KeyboardInterrupt)
    return isinstance(error, (KeyboardInterrupt, SystemExit))


cdef int free_arguments(error) except -1:
    """A coroutine that is cancelled before it starts holds its arguments, in `error`'s frame."""
    traceback = BaseException.__traceback__.__get__(error)
    if traceback is not None and traceback.tb_next is None:
        try:
            traceback.tb_frame.clear()
        except RuntimeError:  # The frame is running.
            pass
    return 0


cdef int explain_missing_loop(error) except -1:
    """A library that needs asyncio fails on a worker, and cannot know the cure. Add that."""
    for _ in range(10):  # The library may have wrapped asyncio's error in one of its own.
        message = None
        if isinstance(error, (RuntimeError, AttributeError)) and error.args:
            message = error.args[0]
        if type(message) is str and "spawn_local" not in message:
            if any([words in message for words in NO_LOOP]):
                hint = "this ran on a worker, so start it with wakeloop.spawn_local() instead"
                error.args = (f"{message.rstrip('.')}: {hint}", *error.args[1:])
        if (error := error.__context__) is None:
            break
    return 0


cdef list tasks_of(Runtime runtime):
    """The runtime's unfinished tasks, oldest first."""
    cdef list found = []
    cdef RawTask task
    with cython.critical_section(runtime):
        task = <RawTask>runtime.newest_task
        while task is not None:
            found.append(task)
            task = task.older
    found.reverse()
    return found


def current_step(Runtime runtime not None):
    """A number that changes when the runtime's step ends. None while the runtime is asleep."""
    return runtime.meter.polls if runtime.meter.is_awake else None


cdef int abandon_tasks(Runtime runtime) except -1:
    """Close, and let go of the tasks. They stay pending, as on a closed asyncio loop."""
    cdef RawTask task
    with cython.critical_section(runtime):
        runtime.closed = True
        wl_cell_free_spares(&runtime.spare_cells)
    for task in tasks_of(runtime):
        task.release()
    return 0

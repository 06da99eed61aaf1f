"""`Children`: the tasks that one owner answers for. `TaskGroup`, `Unordered` and `join` use it.

An owner starts a task or adopts one. From then on only that owner passes cancellations to the task,
and it hears when the task ends. An owner finishes in one of two ways:

- It waits until no child is left, and then raises their errors. This is rule 3.
- It is dropped or closed where it cannot wait, and *abandons* its children. They are cancelled, and
  clean up by themselves. Their errors go to the loop's exception handler.

The *parent* is the task that the owner runs in. Closing an executor leaves an owned task alone,
and trusts the parent to end it. So if the parent has finished, the close abandons the children.

Any thread may add a child or cancel them all, and a child may end on any thread. The object's
critical section guards its fields, and is never held while a task is started, woken or cancelled.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from wakeloop.core.asyncio_bridge cimport cancelled_error, is_cancelled_error
from wakeloop.core.await_iterator cimport finished
from wakeloop.core.coroutine cimport as_coroutine
from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport report_unraisable
from wakeloop.core.waker cimport Context, Waker, adopt_waker
from wakeloop.ffi.capi cimport raise_error
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref, wl_waker_will_wake
from wakeloop.ffi.lazy_context cimport made
from wakeloop.loop.task cimport Task, current_task, start_on
from wakeloop.runtime.completion cimport SUCCEEDED, Listener
from wakeloop.runtime.join_future cimport cancel_from_any_thread
from wakeloop.runtime.runtime cimport Runtime, StandInRuntime, report

import asyncio
from inspect import CO_ASYNC_GENERATOR


cdef class Children(Listener):
    def __cinit__(self):
        self.running, self.failed = {}, []

    cdef int set_parent(self, task) except -1:
        # A strong reference would keep an Unordered alive, through a failed parent's traceback.
        parent = None if task is None else PyWeakref_NewRef(task, None)
        with cython.critical_section(self):
            self.parent = parent
        return 0

    @property
    def _parent(self):
        """The parent, or None if it has finished or has abandoned the children."""
        with cython.critical_section(self):
            parent = self.parent
        task = None if parent is None else parent()
        return None if task is None or task.done() else task

    # Adding a child. Once the owner has been cancelled, so is each new child.

    cdef object start(self, Runtime runtime, awaitable, name, context, note):
        """Start a child, or return None if it is too late. `child_ended` is given `note` back."""
        child = None
        if not self.count_up():
            return None
        try:
            child = self.start_task(runtime, awaitable, name, context)
        finally:
            if child is None:
                self.count_down()
        self.listen_to(child, note)
        return child

    cdef object start_task(self, Runtime runtime, awaitable, name, context):
        if type(runtime) is StandInRuntime:  # Not `create_task`, whose factory may run it at once.
            coroutine = as_coroutine(awaitable, "spawn")
            return asyncio.Task(coroutine, loop=runtime.get_loop(), context=made(context))
        cdef Task task = Task.__new__(Task)
        # The owner is set before the task starts, or a close could find it unowned and cancel it.
        task._owner, task.keeps_exit = self, self.takes_exits
        return start_on(task, runtime, awaitable, name, context, "spawn")

    cdef bint adopt(self, candidate) except -1:
        """Take on `candidate` if it is one of our tasks and has no owner, and say whether it is."""
        if type(candidate) is not Task:
            return False
        cdef Task task = candidate
        cdef bint was_free
        task.check_bound()
        if not self.count_up():
            return False
        with cython.critical_section(task):
            was_free = task._owner is None
            if was_free:
                task._owner = self
        if was_free:
            self.listen_to(task, None)
        else:
            self.count_down()
        return was_free

    cdef bint count_up(self) noexcept:
        """Count a child before it starts, so that the owner cannot finish meanwhile."""
        with cython.critical_section(self):
            if self.is_sealed:
                return False
            self.unfinished += 1
        return True

    cdef int listen_to(self, child, note) except -1:
        # Either `cancel_all` finds the child in `running`, or this finds its request. Never both.
        with cython.critical_section(self):
            self.running[child] = note
            cancellation = self.cancellation
        if type(child) is not Task:
            child.add_done_callback(self._hear_end)
        elif not (<Task>child).add_waiter(self, None):
            return self.hear_end(child)
        if cancellation is not None:
            cancel_from_any_thread(child, cancellation[0])
        return 0

    # A child's end.

    def _hear_end(self, child):
        self.hear_end(child)

    cdef int hear_end(self, child) except -1:
        with cython.critical_section(self):
            note = self.running.pop(child)
        if type(child) is Task:
            with cython.critical_section(child):
                (<Task>child)._owner = None
        try:
            self.child_ended(child, note)
        finally:  # Last, so that whoever finds no child left also finds every error.
            self.count_down()
        return 0

    cdef int child_ended(self, child, note) except -1:
        """Keep a child that gave no value, and tell the owner. A subclass may do otherwise."""
        cdef bint is_abandoned
        if has_succeeded(child):
            return 0
        with cython.critical_section(self):
            is_abandoned = self.is_abandoned
            if not is_abandoned:
                self.failed.append(child)
        return self.report_error(child) if is_abandoned else self.wake()

    cdef int count_down(self) except -1:
        cdef bint is_empty
        with cython.critical_section(self):
            self.unfinished -= 1
            is_empty = self.unfinished == 0
        return self.wake() if is_empty else 0

    cdef list take_failed(self):
        empty = []
        with cython.critical_section(self):
            failed, self.failed = self.failed, empty
        return failed

    # Cancelling.

    cdef int cancel_all(self, message) except -1:
        """Pass a new request on to every child, even to one that is cleaning up after the last."""
        cdef list children = []
        cancellation = (message,)
        with cython.critical_section(self):
            _freed_after_the_lock, self.cancellation = self.cancellation, cancellation
            self.is_cancelled = True
            for child in self.running:
                children.append(child)
        for child in children:
            try:
                cancel_from_any_thread(child, message)
            except BaseException as error:  # From an asyncio future's `cancel`. The rest still go.
                report_unraisable(error, child)
        return 0

    cdef int cancel_once(self) except -1:
        """Cancel the children for a reason of the owner's own, unless they have been already."""
        with cython.critical_section(self):
            if self.is_cancelled:
                return 0
            self.is_cancelled = True
        return self.cancel_all(None)

    cdef int abandon(self) except -1:
        """Nobody will wait for the children. Cancel them, and report their errors from now on."""
        with cython.critical_section(self):
            self.is_abandoned, self.parent = True, None
        self.cancel_once()
        for child in self.take_failed():
            self.report_error(child)
        return 0

    def _abandon(self):
        self.abandon()

    cdef int report_error(self, child) except -1:
        error = error_of(child)
        if not is_cancelled_error(error):
            report(f"a child of {self.kind}() failed, and its error could not be raised", error)
        return 0

    # Waiting.

    cdef int watch(self, const wl_waker* waker) except -1:
        """Wake `waker` when a child fails or none is left. Call this before looking for either."""
        cdef Waker copy = adopt_waker(wl_waker_clone(waker))
        alone = [copy]
        with cython.critical_section(self):
            if self.wakers is None:
                self.wakers = alone
            elif not wl_waker_will_wake(&(<Waker>self.wakers[-1]).raw, waker):
                self.wakers.append(copy)
        return 0

    cdef int wake(self) except -1:
        cdef Waker waker
        with cython.critical_section(self):
            wakers, self.wakers = self.wakers, None
        for waker in wakers or ():
            wl_waker_wake_by_ref(&waker.raw)
        return 0

    cdef bint seal_if_empty(self) noexcept:
        """If no child is left, refuse new ones. In two steps, one could slip in between."""
        with cython.critical_section(self):
            if self.unfinished:
                return False
            self.is_sealed = True
        return True

    cdef object leave_block(self, error, cancellation):
        """What `__aexit__` returns, once it has cancelled the children if they are to be.

        `error` ended the block, or is None. `cancellation` is `error` if that is a request from
        outside the owner, and else None.
        """
        if self.seal_if_empty():
            return finished(self.finish_block(error, cancellation))
        if not can_await_after(error):
            self.abandon()
            return finished(None)
        cdef BlockExit future = BlockExit.__new__(BlockExit)
        future.children, future.error, future.cancellation = self, error, cancellation
        return future

    cdef object finish_block(self, error, cancellation):
        """No child is left. Raise the block's error, or return what `__aexit__` is to."""
        raise NotImplementedError


cdef Children new_children(str kind):
    """Those of a combinator that the current task polls."""
    cdef Children children = Children.__new__(Children)
    parent = current_task()
    children.kind, children.takes_exits = kind, parent is not None
    children.set_parent(parent)
    return children


cdef int let_finish(Runtime runtime, future, str kind) except -1:
    """Have a new task poll a future that has lost its poller. A close will wait, and not cancel."""
    cdef Children children = Children.__new__(Children)
    children.kind, children.is_abandoned = kind, True
    children.is_cancelled = True  # With no request to pass on, this only turns `cancel_once` off.
    children.start(runtime, future, None, None, None)
    return 0


@cython.final
cdef class BlockExit(BuiltinFuture):
    """The wait for the children, at the end of an owner's `async with` block."""

    cdef Children children
    cdef object error
    cdef object cancellation  # The newest request from outside, as the error to raise for it.

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        if not self.children.seal_if_empty():
            self.children.watch(waker)
            if not self.children.seal_if_empty():
                return RawPending
        error, cancellation = self.error, self.cancellation
        self.finished, self.error, self.cancellation = True, None, None
        return self.children.finish_block(error, cancellation)

    cdef bint do_begin_cancel(self, message) except -1:
        self.cancellation = cancelled_error(message)
        self.children.cancel_all(message)
        return True

    cdef int do_close(self) except -1:
        return self.children.abandon()

    def __repr__(self):
        return f"the end of {self.children.kind}()"


cdef bint can_await_after(error) except -1:
    """Whether a block that `error` has ended may still await.

    A coroutine that is being closed may not. An async generator may: its `aclose()` raises the
    same GeneratorExit, but that starts at a `yield`, in the generator's frame.
    """
    if not isinstance(error, GeneratorExit):
        return True
    traceback = error.__traceback__
    if traceback is None or current_task() is None:
        return False
    while traceback.tb_next is not None:
        traceback = traceback.tb_next
    return traceback.tb_frame.f_code.co_flags & CO_ASYNC_GENERATOR != 0


@cython.final
cdef class OwnedTask(BuiltinFuture):
    """The outcome of a task that `timeout` or `uncancellable` was given, and has adopted."""

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        self.children.watch(waker)
        if self.children.unfinished:
            return RawPending
        self.children.take_failed()
        task, self.task, self.finished = self.task, None, True
        return value_of(task) if has_succeeded(task) else raise_error(error_of(task))

    cdef bint do_begin_cancel(self, message) except -1:
        self.children.cancel_all(message)
        return True

    cdef int do_close(self) except -1:
        return self.children.abandon()


# A finished child is one of our tasks, or on another project's loop one of asyncio's.

cdef bint has_succeeded(child) except -1:
    if type(child) is Task:
        return (<Task>child).state == SUCCEEDED
    if isinstance(child, BaseException) or child.cancelled():
        return False
    return child.exception() is None


cdef object value_of(child):
    return (<Task>child).outcome if type(child) is Task else child.result()


cdef object error_of(child):
    """What an `await` of a child that gave no value raises. An error stands for itself."""
    if type(child) is Task:
        return (<Task>child).error()
    if isinstance(child, BaseException):
        return child
    return child._make_cancelled_error() if child.cancelled() else child.exception()

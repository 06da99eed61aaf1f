"""A future made of a fixed number of others, each polled in place with a waker of its own.

A combinator is an executor in miniature: it polls only the children that were woken, and notices
one that has lost its last waker. When it is cancelled, it cancels its children and waits for them.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject

from wakeloop.core.asyncio_bridge cimport cancelled_error, is_cancelled_error
from wakeloop.core.awaiter cimport already_awaited, close_after, try_poll
from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future, MustAwait
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport FULL_BUDGET, Budget, this_thread
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport raise_error, steal, take_error
from wakeloop.ffi.csrc cimport (
    wl_cell,
    wl_cell_finish,
    wl_cell_park,
    wl_wake_set_add,
    wl_wake_set_close,
    wl_wake_set_collect,
    wl_wake_set_next,
    wl_wake_set_watch,
    wl_waker,
    wl_waker_wake_by_ref,
)
from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level
from wakeloop.loop.task cimport Task
from wakeloop.runtime.completion cimport Failure, raised
from wakeloop.runtime.ready_queue cimport new_wake_set, task_vtable
from wakeloop.runtime.runtime cimport Runtime, report, runtime_here
from wakeloop.tasks.children cimport OwnedTask, let_finish, new_children
from wakeloop.tasks.subtask cimport as_future

from wakeloop.core.errors import lost_wake


cdef list verdicts_of(future):
    """For a trace, how each combinator on the way to a finished future's value was decided."""
    cdef list verdicts = []
    while isinstance(future, Combinator):
        if verdict := (<Combinator>future).verdict():
            verdicts.append(verdict)
        future = (<Combinator>future).source
    return verdicts


cdef bint is_cancellation(outcome) except -1:
    return type(outcome) is Failure and is_cancelled_error((<Failure>outcome).error)


cdef class Combinator(MustAwait):
    """A subclass has `poll_children`, which returns a value, a `Failure` or `RawPending`."""

    def __dealloc__(self):
        release_cells(self)

    cdef int prepare(self, list awaitables) except -1:
        self.futures = awaitables
        self.size = self.unfinished = len(awaitables)
        return 0

    cdef Future future_for(self, Py_ssize_t index, argument):
        """What to poll for an argument that is no `Future`. This one adopts a task if it can."""
        cdef OwnedTask future
        if type(argument) is Task:
            future = OwnedTask.__new__(OwnedTask)
            future.task, future.children = argument, new_children(name_of(self))
            if future.children.adopt(argument):
                return future
        return as_future(argument, True)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        wl_enter_level(" while polling nested futures")
        try:
            if self.children:
                wl_wake_set_collect(self.woken)
            else:
                start(self)
            outcome = self.poll_children(waker)
        finally:
            wl_leave_level()
        if outcome is RawPending:
            wl_wake_set_watch(self.woken, waker)
            return outcome
        self.finished = True
        self.do_close()
        return raise_error((<Failure>outcome).error) if type(outcome) is Failure else outcome

    cdef object poll_children(self, const wl_waker* waker):
        raise NotImplementedError

    cdef Py_ssize_t next_woken(self) noexcept:
        """The next child that was woken before this round, now marked `needs_poll`. Or -1."""
        cdef wl_cell* cell = wl_wake_set_next(self.woken)
        if not cell:
            return -1
        self.children[<Py_ssize_t>cell.entry.owner].needs_poll = True
        return <Py_ssize_t>cell.entry.owner

    cdef object poll_child(self, Py_ssize_t index):
        """Poll a child that `needs_poll`. Returns its value, a `Failure` or `RawPending`."""
        cdef Child* child = &self.children[index]
        cdef Future future = <Future>self.futures[index]
        if not child.cell:
            if future.is_awaited:
                remove_child(self, index)
                return raised(already_awaited(future))
            child.cell = wl_wake_set_add(self.woken, NULL, <void*>index)
            if not child.cell:
                raise MemoryError
            future.is_awaited = True
        cdef wl_waker waker = wl_waker(child.cell, task_vtable())
        # Each child has a full budget, so that a greedy one cannot hide the next, and the parent
        # pays for what the child spends.
        cdef Budget* budget = &this_thread().budget
        cdef Budget outer = budget[0]
        budget.left = FULL_BUDGET
        cdef PyObject* answer = try_poll(future, &waker, None)
        outcome = steal(answer) if answer else take_error()
        outer.left -= (1 + FULL_BUDGET - budget.left) * outer.enforced
        budget[0], child.needs_poll = outer, False
        if outcome is RawPending and wl_cell_park(child.cell, True):
            return outcome
        remove_child(self, index)
        if outcome is RawPending:
            return raised(close_after(future, lost_wake(future.culprit())))
        return outcome if answer else raised(close_after(future, outcome))

    cdef object poll_only_child(self):
        if not self.unfinished:  # The child was cancelled, and has been closed.
            return self.take_failure()
        self.next_woken()
        child = self.futures[0]
        outcome = self.poll_child(0) if self.children[0].needs_poll else RawPending
        if outcome is not RawPending and type(outcome) is not Failure:
            self.source = child
        return outcome

    cdef bint do_put_back(self, value) except -1:
        source, self.source = self.source, None
        return source is not None and put_back(source, value)

    cdef int keep_failure(self, Failure failure) except -1:
        """Keep the first error, in preference to a cancellation. Report the others."""
        if self.failure is None or (is_cancellation(self.failure) and not is_cancellation(failure)):
            self.failure = failure
        elif not is_cancellation(failure) and failure.error is not self.failure.error:
            report_failure(self, failure)
        return 0

    cdef Failure take_failure(self):
        """What to raise, when there is no value to give."""
        failure, self.failure = self.failure, None
        if failure is None or (self.cancellation is not None and is_cancellation(failure)):
            return raised(cancelled_error(self.cancellation[0] if self.cancellation else None))
        return failure

    cdef bint do_begin_cancel(self, message) except -1:
        cdef bint has_begun = self.children != NULL
        self.cancellation = (message,)
        if not has_begun:  # Nothing new is to start, but a task that was passed in is running.
            start(self)
        self.cancel_children(message, -1)
        return has_begun or self.unfinished > 0

    cdef int cancel_children(self, message, Py_ssize_t spared) except -1:
        """Close the children that can be closed. The others stay, and are polled in this round."""
        cdef Py_ssize_t index
        cdef wl_waker waker
        for index in range(self.size):
            future = self.futures[index]
            if future is None or index == spared:
                continue
            if not winds_down(future, message):
                remove_child(self, index)
                close_child(future)
            elif not self.children[index].needs_poll:
                waker = wl_waker(self.children[index].cell, task_vtable())
                wl_waker_wake_by_ref(&waker)
        if self.unfinished:
            wl_wake_set_collect(self.woken)
        return 0

    cdef int do_close(self) except -1:
        # A loop and not a recursion, since a nest that was never polled may be of any depth.
        cdef list futures = self.take_children()
        cdef Combinator combinator
        while futures:
            future = futures.pop()
            if not isinstance(future, Combinator):
                close_child(future)
                continue
            combinator = future
            with cython.critical_section(combinator):
                combinator.closed_while_polling = combinator.polling
                if not combinator.polling and not combinator.finished:
                    combinator.finished = True
                    futures += combinator.take_children()
        return 0

    cdef list take_children(self):
        """Release all that is held. Returns the futures to close, the first of them last."""
        if not self.children and self.futures:  # It was never polled.
            self.cancellation = (None,)
            make_futures(self)
        release_cells(self)
        futures, failure, self.futures, self.failure = self.futures, self.failure, None, None
        if failure is not None and not is_cancellation(failure):
            report_failure(self, failure)
        return [each for each in futures[::-1] if each is not None] if self.unfinished else []

    cdef str verdict(self):
        """For a trace, how the finished combinator was decided. "" if there is nothing to say."""
        return ""

    def __repr__(self):
        return f"{name_of(self)}({self.unfinished} of {self.size} left)"


cdef str name_of(Combinator combinator):
    return type(combinator).__name__.lower()


cdef int make_futures(Combinator combinator) except -1:
    cdef Py_ssize_t index
    for index in range(combinator.size):
        argument = combinator.futures[index]
        if argument is not None and not isinstance(argument, Future):
            future = combinator.futures[index] = combinator.future_for(index, argument)
            if future is None:
                combinator.unfinished -= 1
    return 0


cdef int start(Combinator combinator) except -1:
    cdef Py_ssize_t index
    make_futures(combinator)
    combinator.woken = new_wake_set()
    combinator.children = <Child*>PyMem_Calloc(combinator.size + 1, sizeof(Child))
    if not combinator.children:
        raise MemoryError
    for index in range(combinator.size):
        combinator.children[index].needs_poll = combinator.futures[index] is not None
    return 0


cdef int remove_child(Combinator combinator, Py_ssize_t index) except -1:
    release_cell(combinator, index)
    combinator.futures[index] = None
    combinator.unfinished -= 1
    return 0


cdef void release_cell(Combinator combinator, Py_ssize_t index) noexcept:
    if combinator.children[index].cell:
        wl_cell_finish(combinator.children[index].cell, NULL)
        if combinator.futures:  # The collector may have cleared the list.
            (<Future>combinator.futures[index]).is_awaited = False
    combinator.children[index] = Child(NULL, False)


cdef void release_cells(Combinator combinator) noexcept:
    cdef Py_ssize_t index
    for index in range(combinator.size if combinator.children else 0):
        release_cell(combinator, index)
    PyMem_Free(combinator.children)
    woken, combinator.woken, combinator.children = combinator.woken, NULL, NULL
    if woken:
        wl_wake_set_close(woken)


cdef int report_failure(Combinator combinator, Failure failure) except -1:
    name = name_of(combinator)
    report(f"a child of {name}() failed, and its error could not be raised", failure.error)
    return 0


# A child's method that fails is reported, since the combinator may hold a result.

cdef bint put_back(Future future, value) except -1:
    wl_enter_level(" while putting back the value of nested futures")
    try:
        return future.raw_put_back(value)
    except Exception as error:
        report(f"{type(future).__qualname__}.put_back() failed", error)
        return False
    finally:
        wl_leave_level()


cdef bint winds_down(Future future, message) except -1:
    wl_enter_level(" while cancelling nested futures")
    try:
        return future.raw_begin_cancel(message)
    except Exception as error:
        report(f"{type(future).__qualname__}.begin_cancel() failed", error)
        return False
    finally:
        wl_leave_level()


cdef int close_child(Future future) except -1:
    try:
        future.raw_close()
    except Exception as error:
        report(f"{type(future).__qualname__}.close() failed", error)
    return 0


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Uncancellable(Combinator):
    """The smallest combinator. It has one child, and does not tell it of a cancellation."""

    cdef object poll_children(self, const wl_waker* waker):
        return self.poll_only_child()

    cdef bint do_begin_cancel(self, message) except -1:
        return True  # The task keeps the request, since the wait will not raise it.

    cdef list take_children(self):
        cdef bint has_begun = self.children != NULL
        cdef list unfinished = Combinator.take_children(self)
        cdef Runtime runtime = runtime_here() if unfinished and has_begun else None
        if runtime is None or runtime.get_loop() is None:
            return unfinished
        let_finish(runtime, uncancellable(unfinished[0]), "uncancellable")
        return []

    def __repr__(self):
        return "uncancellable()"


def uncancellable(awaitable):
    """A future that runs `awaitable` to its end and gives its result, even if it is cancelled.

    A request that came meanwhile is raised at the next `await`. Timeouts inside still work.
    """
    cdef list checked = check_awaitables((awaitable,), "uncancellable")
    cdef Uncancellable future = Uncancellable.__new__(Uncancellable)
    future.prepare(checked)
    return future

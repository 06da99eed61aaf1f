"""Waiting for all of several things.

A `Future` among the arguments is polled in place. A coroutine becomes a task, and that and any task
that was passed in are kept in a `Children`, which wakes the join only at a failure or at the end.
"""

cimport cython

from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.future cimport Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.ffi.capi cimport PyCoro_CheckExact
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.runtime.completion cimport Failure, raised
from wakeloop.runtime.runtime cimport Runtime, runtime_here
from wakeloop.tasks.children cimport Children, error_of, new_children, value_of
from wakeloop.tasks.combinator cimport Combinator, put_back, verdicts_of
from wakeloop.tasks.subtask cimport as_future

from wakeloop.core.asyncio_bridge import isfuture


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Join(Combinator):
    cdef list values
    cdef Children owned  # None if every argument is a `Future`.
    cdef list tasks  # For each argument, its task among those, or None.
    cdef list sources  # (index, child) for each value that could be put back, oldest first.
    cdef Py_ssize_t missing  # The futures that hold no value, and the tasks that have failed.
    cdef Py_ssize_t first_unpolled

    cdef Future future_for(self, Py_ssize_t index, argument):
        cdef Runtime runtime
        if self.owned is None:
            self.owned, self.tasks = new_children("join"), [None] * self.size
        if not PyCoro_CheckExact(argument) and isfuture(argument):
            if not self.owned.adopt(argument):
                return as_future(argument, True)
            self.tasks[index] = argument
        else:
            runtime = runtime_here()
            if self.cancellation is not None or runtime.get_loop() is None:
                return as_future(argument, True)
            self.tasks[index] = self.owned.start(runtime, argument, None, None, None)
        self.missing -= 1

    cdef object poll_children(self, const wl_waker* waker):
        cdef bint has_tasks = self.owned is not None and self.poll_tasks(waker)
        self.poll_futures(waker)
        if has_tasks or self.unfinished:
            return RawPending
        if self.missing:
            return self.take_failure()
        cdef Py_ssize_t index
        values, self.values = self.values, None
        for index, task in enumerate(self.tasks or ()):
            if task is not None:
                values[index] = value_of(task)
        return tuple(values)

    cdef bint poll_tasks(self, const wl_waker* waker) except -1:
        """Take the tasks' failures, and say whether any task is left."""
        if self.owned.unfinished:
            self.owned.watch(waker)
        # Looked at before the failures are taken, or the last task could fail between the two.
        cdef bint has_tasks = not self.owned.seal_if_empty()
        if self.owned.failed:
            for task in self.owned.take_failed():
                self.missing += 1
                self.fail(raised(error_of(task)))
        return has_tasks

    cdef int poll_futures(self, const wl_waker* waker) except -1:
        cdef Budget* budget = &this_thread().budget
        cdef Py_ssize_t index
        while True:
            if self.first_unpolled < self.size and self.unfinished:
                index = self.first_unpolled
                self.first_unpolled += 1
            elif (index := self.next_woken()) < 0:
                break
            if self.children[index].needs_poll:
                self.collect(index)
            if self.unfinished and budget.enforced and budget.left <= 0:
                if self.first_unpolled < self.size:
                    wl_waker_wake_by_ref(waker)
                break
        return 0

    cdef int collect(self, Py_ssize_t index) except -1:
        child = self.futures[index]
        outcome = self.poll_child(index)
        if type(outcome) is Failure:
            self.fail(outcome)
        elif outcome is not RawPending:
            self.values[index] = outcome
            self.missing -= 1
            self.sources.append((index, child))
            if self.is_ending():
                self.do_put_back(self.values)
        return 0

    cdef str verdict(self):
        decided = [(index, verdicts_of(child)) for index, child in self.sources]
        return "; ".join([f"child {index}: {', '.join(each)}" for index, each in decided if each])

    cdef bint is_ending(self) noexcept:
        return self.failure is not None or self.cancellation is not None

    cdef int fail(self, Failure failure) except -1:
        cdef bint was_ending = self.is_ending()
        self.keep_failure(failure)
        if not was_ending:
            self.cancel_children(None, -1)
        # Values go back at once, since another child's cleanup may need a lock that is among them.
        self.do_put_back(self.values)
        return 0

    cdef int cancel_children(self, message, Py_ssize_t spared) except -1:
        if self.owned is not None:
            self.owned.cancel_all(message)
        return Combinator.cancel_children(self, message, spared)

    cdef bint do_begin_cancel(self, message) except -1:
        cdef bint winds_down = Combinator.do_begin_cancel(self, message)
        self.do_put_back(self.values)
        return winds_down or self.owned is not None

    cdef bint do_put_back(self, values) except -1:
        cdef Py_ssize_t missing_before = self.missing
        while self.sources:
            index, child = self.sources.pop()
            if put_back(child, values[index]):
                self.missing += 1
        return self.missing > missing_before

    cdef list take_children(self):
        values, self.values = self.values, None
        if values is not None:
            self.do_put_back(values)
        cdef list futures = Combinator.take_children(self)
        owned, self.owned, self.tasks = self.owned, None, None
        if owned is not None and (owned.unfinished or owned.failed):
            owned.abandon()
        return futures

    def __repr__(self):
        with cython.critical_section(self):
            left = self.unfinished + (0 if self.owned is None else self.owned.unfinished)
        return f"join({left} of {self.size} left)"


def join(*awaitables):
    """A future for the results of them all, as a tuple in the order given.

    The first failure cancels the rest, tasks that were passed in included, waits for them, and is
    raised. Cancelling it does the same. Either way it puts back the locks, messages and bytes that
    its children took, and drops what coroutines have returned.
    """
    cdef list checked = check_awaitables(awaitables, "join")
    cdef Join future = Join.__new__(Join)
    future.prepare(checked)
    future.values, future.missing, future.sources = [None] * future.size, future.size, []
    return future

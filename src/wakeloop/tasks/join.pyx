"""Waiting for all of several things."""

cimport cython

from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.runtime.completion cimport Failure
from wakeloop.tasks.combinator cimport Combinator, put_back


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Join(Combinator):
    cdef list values
    cdef Py_ssize_t missing  # How many values have not come, or have been put back.
    cdef list givers  # (index, child) for each value that could be put back, oldest first.
    cdef Py_ssize_t first_unpolled

    cdef object poll_children(self, const wl_waker* waker):
        cdef Budget* budget = &this_thread().budget
        cdef Py_ssize_t index
        while True:
            index = self.first_unpolled if self.first_unpolled < self.size else self.next_woken()
            if index < 0:
                break
            self.first_unpolled += self.first_unpolled < self.size
            if self.children[index].needs_poll:
                collect(self, index)
            if self.unfinished and budget.enforced and budget.left <= 0:
                if self.first_unpolled < self.size:
                    wl_waker_wake_by_ref(waker)
                break
        if self.unfinished:
            return RawPending
        if self.missing:
            return self.take_failure()
        values, self.values = self.values, None
        return tuple(values)

    cdef bint do_begin_cancel(self, message) except -1:
        cdef bint has_begun = Combinator.do_begin_cancel(self, message)
        self.do_put_back(self.values)
        return has_begun

    cdef bint do_put_back(self, values) except -1:
        cdef Py_ssize_t missing_before = self.missing
        while self.givers:
            index, child = self.givers.pop()
            self.missing += put_back(child, values[index])
        return self.missing > missing_before

    cdef list take_children(self):
        values, self.values = self.values, None
        if values is not None:
            self.do_put_back(values)
        return Combinator.take_children(self)


cdef int collect(Join join, Py_ssize_t index) except -1:
    child = join.futures[index]
    outcome = join.poll_child(index)
    if outcome is RawPending:
        return 0
    cdef bint is_ending = join.failure is not None or join.cancellation is not None
    if type(outcome) is Failure:
        join.keep_failure(outcome)
        if not is_ending:
            join.cancel_children(None, -1)
    else:
        join.values[index] = outcome
        join.missing -= 1
        join.givers.append((index, child))
    # At once, since another child's cleanup may need a lock that this join holds.
    if is_ending or type(outcome) is Failure:
        join.do_put_back(join.values)
    return 0


def join(*awaitables):
    """A future for the results of them all, as a tuple in the order given.

    The first failure cancels the rest, tasks that were passed in included, waits for them, and is
    raised. Cancelling it does the same. Either way it puts back the locks, messages and bytes that
    its children took, and drops what coroutines have returned.
    """
    cdef list checked = check_awaitables(awaitables, "join")
    cdef Join future = Join.__new__(Join)
    future.prepare(checked)
    future.values, future.missing, future.givers = [None] * future.size, future.size, []
    future.spawns_children = future.owns_tasks = True
    return future

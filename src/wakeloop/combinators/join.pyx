"""Waiting for all of several things."""

cimport cython

from wakeloop.aio.foreign cimport report
from wakeloop.combinators.group cimport Group, Raised, is_cancellation, raised
from wakeloop.combinators.subtask cimport poller_is_cancelled_by_close
from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref

from wakeloop.core.errors import cancelled_error


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Join(Group):
    cdef list values
    cdef Raised failure
    cdef Py_ssize_t first_unpolled

    cdef object poll_children(self, const wl_waker* waker):
        cdef Budget* budget = &this_thread().budget
        cdef Py_ssize_t index
        while True:
            index = self.first_unpolled if self.first_unpolled < self.size else self.next_woken()
            if index < 0:
                break
            self.first_unpolled += self.first_unpolled < self.size
            if self.children[index].is_due:
                self.keep(index, self.poll_child(index))
            if self.unfinished and budget.enforced and budget.left <= 0:
                if self.first_unpolled < self.size:
                    wl_waker_wake_by_ref(waker)
                break
        if self.unfinished:
            return RawPending
        if self.failure is not None:
            failure, self.failure = self.failure, None
            return failure
        if self.cancellation is not None:
            return raised(cancelled_error(*self.cancellation))
        return tuple(self.values)

    cdef int keep(self, Py_ssize_t index, outcome) except -1:
        if type(outcome) is not Raised:
            self.values[index] = outcome
        elif self.failure is None and self.cancellation is None:
            self.failure = outcome
            self.cancel_children(None)
        elif not is_cancellation(outcome):
            report("a child of join() failed while it was being cancelled", (<Raised>outcome).error)
        return 0

    cdef bint do_begin_cancel(self, message) except -1:
        # A close can reach a child first, whose end has then cancelled the others already.
        if self.cancellation is None and is_cancellation(self.failure):
            if poller_is_cancelled_by_close():
                self.cancellation = (message,)
                return True
        return Group.do_begin_cancel(self, message)

    cdef list let_go(self):
        failure, self.failure, self.values = self.failure, None, None
        if failure is not None and not is_cancellation(failure):
            report("a join() was closed while it held an error", failure.error)
        return Group.let_go(self)


def join(*awaitables):
    """A future for the results of them all, as a tuple in the order given.

    The first failure cancels the rest, tasks that were passed in included, waits for them, and is
    raised. Cancelling it does the same. Either way the results that it holds are dropped.
    """
    cdef Join future = Join.__new__(Join)
    future.futures = check_awaitables(awaitables, "join")
    future.size = future.unfinished = len(future.futures)
    future.values = [None] * future.size
    future.in_parallel = future.owns_tasks = True
    return future

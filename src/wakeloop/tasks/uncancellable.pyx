"""Work that a cancellation must not cut short."""

cimport cython

from wakeloop.core.coroutine cimport check_awaitables
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.tasks.combinator cimport Combinator
from wakeloop.tasks.subtask cimport finish_in_a_task


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Uncancellable(Combinator):
    cdef object poll_children(self, const wl_waker* waker):
        return self.poll_only_child()

    cdef bint do_begin_cancel(self, message) except -1:
        return True  # The task keeps the request, since the wait will not raise it.

    cdef list take_children(self):
        cdef bint has_begun = self.children != NULL
        cdef list unfinished = Combinator.take_children(self)
        if unfinished and has_begun and finish_in_a_task(uncancellable(unfinished[0])):
            return []
        return unfinished

    def __repr__(self):
        return "uncancellable()"


def uncancellable(awaitable):
    """A future that runs `awaitable` to its end and gives its result, even if it is cancelled.

    A request that came meanwhile is raised at the next `await`. Timeouts inside still work.
    """
    cdef list checked = check_awaitables((awaitable,), "uncancellable")
    cdef Uncancellable future = Uncancellable.__new__(Uncancellable)
    future.prepare(checked)
    future.owns_tasks = True
    return future

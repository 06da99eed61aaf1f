cimport cython

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.runtime.completion cimport Listener
from wakeloop.runtime.runtime cimport Runtime


cdef class Children(Listener):
    cdef str kind  # What the owner is called, in reports.
    cdef object parent  # A weak reference to the task that the owner runs in, or None.
    cdef dict running  # Each unfinished child, with its `note`. In order, so that runs repeat.
    cdef Py_ssize_t unfinished  # Also counts a child that is being started.
    cdef list failed  # The children that gave no value, for the owner to take.
    cdef list wakers  # None while nobody waits.
    cdef tuple cancellation  # Holds the newest request's message, once there has been one.
    cdef bint takes_exits  # A child's SystemExit is raised by the owner, and not by the run loop.
    cdef bint is_cancelled
    cdef bint is_sealed  # It takes no more children.
    cdef bint is_abandoned

    cdef int set_parent(self, object task) except -1
    cdef object start(self, Runtime runtime, awaitable, name, context, note)
    cdef object start_task(self, Runtime runtime, awaitable, name, context)
    cdef bint adopt(self, object candidate) except -1
    cdef bint count_up(self) noexcept
    cdef int listen_to(self, object child, object note) except -1
    cdef int child_ended(self, object child, object note) except -1
    cdef int count_down(self) except -1
    cdef list take_failed(self)
    cdef int cancel_all(self, object message) except -1
    cdef int cancel_once(self) except -1
    cdef int abandon(self) except -1
    cdef int report_error(self, object child) except -1
    cdef int watch(self, const wl_waker* waker) except -1
    cdef int wake(self) except -1
    cdef bint seal_if_empty(self) noexcept
    cdef object leave_block(self, object error, object cancellation)
    cdef object finish_block(self, object error, object cancellation)


@cython.final
cdef class OwnedTask(BuiltinFuture):
    cdef readonly object task
    cdef Children children


cdef Children new_children(str kind)
cdef int let_finish(Runtime runtime, object future, str kind) except -1
cdef bint has_succeeded(object child) except -1
cdef object error_of(object child)
cdef object value_of(object child)

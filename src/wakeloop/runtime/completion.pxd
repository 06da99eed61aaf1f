cimport cython

from wakeloop.core.waker cimport Waker
from wakeloop.runtime.runtime cimport Runtime


cdef enum State:
    UNFINISHED
    SUCCEEDED
    RAISED
    CANCELLED


@cython.final
cdef class Failure:
    cdef object error
    cdef object traceback
    cdef object cancel_message


cdef class Listener:
    cdef int hear_end(self, object ended) except -1


@cython.final
cdef class JoinWaker(Listener):
    cdef Waker waker  # None once the wait has been given up.
    cdef readonly bint _passes_cancel  # A cancellation of the waiting task goes on to this one.


cdef class Completion:
    cdef Runtime runtime
    cdef object outcome  # The result or a Failure. Until then, a task's cancel message.
    cdef object waiter  # One waiter, or a Waiters list of (waiter, context).
    cdef object waiter_context
    cdef object __weakref__
    cdef unsigned char state  # A State.
    cdef public bint _is_unretrieved
    cdef public bint _asyncio_future_blocking  # An `await` has yielded this future to its task.

    cdef int check_bound(self) except -1
    cdef bint is_forgotten(self) noexcept
    cdef int report_forgotten(self) except -1
    cdef int report(self, dict details) except -1
    cdef bint complete(self, State state, object outcome) except -1
    cdef int notify(self, object waiter, object context) except -1
    cdef int unblock(self, object future) except -1
    cdef bint add_waiter(self, object waiter, object context) except -1
    cdef int add_callback(self, object callback, object context) except -1
    cdef list waiters(self)
    cdef Py_ssize_t remove_waiters(self, list unwanted) except -1
    cdef int withdraw(self, JoinWaker join_waker) except -1
    cdef object error(self)
    cdef object cancel_message(self)
    cdef object make_cancelled_error(self)


cdef Failure raised(object error)
cdef Failure cancellation(object error, object message)

cimport cython

from wakeloop.runtime.runtime cimport Runtime
from wakeloop.core.waker cimport Waker


cdef enum PromiseState:
    UNSETTLED
    SUCCEEDED
    RAISED
    CANCELLED


@cython.final
cdef class Failure:
    cdef object error
    cdef object traceback
    cdef object cancel_message


@cython.final
cdef class Ticket:
    cdef Waker waker  # None once it is withdrawn.


cdef class Promise:
    cdef Runtime runtime
    cdef object outcome  # The result or a Failure. Until then, a task's cancel message.
    cdef object listener  # One listener, or a Listeners list of (listener, context).
    cdef object listener_context
    cdef object attributes
    cdef object __weakref__
    cdef unsigned char state  # A PromiseState.
    cdef unsigned char blocking
    cdef unsigned char unretrieved
    # Only tasks use these two, but here they fit in padding.
    cdef unsigned char log_destroy_pending
    cdef unsigned char owes_cancellation  # To a Join, until the task has acted on the request.

    cdef int bind(self, Runtime runtime) except -1
    cdef int check_bound(self) except -1
    cdef bint settle(self, PromiseState state, object outcome) except -1
    cdef int notify(self, object listener, object context) except -1
    cdef int unblock(self) except -1
    cdef bint listen(self, object listener, object context) except -1
    cdef list listeners(self)
    cdef Py_ssize_t unlisten(self, list unwanted) except -1
    cdef int withdraw(self, Ticket ticket) except -1
    cdef object error(self)
    cdef object cancelled_error(self)
    cdef object iterator(self)
    cdef int report(self, dict details) except -1


cdef Failure raised(object error)
cdef Failure cancellation(object error, object message)
cdef Runtime runtime_of(object loop)
cdef int allow_attributes(object cls) except -1

cimport cython

from wakeloop.core.asyncio_bridge cimport DoneWaker
from wakeloop.core.future cimport BuiltinFuture
from wakeloop.runtime.completion cimport JoinWaker


@cython.final
cdef class JoinFuture(BuiltinFuture):
    cdef readonly object target
    cdef JoinWaker join_waker  # If the target is one of ours.
    cdef DoneWaker done_waker  # If it is one of asyncio's own.
    cdef bint passes_cancel  # As `await` does. If not, or if the target has an owner, it watches.

    cdef int withdraw(self) except -1


cdef JoinFuture join_future(object target, bint passes_cancel)
cdef int cancel_from_any_thread(object target, object message) except -1

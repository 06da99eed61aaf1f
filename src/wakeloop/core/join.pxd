cimport cython

from wakeloop.core.future cimport NativeFuture
from wakeloop.core.promise cimport Promise
from wakeloop.core.waker cimport Waker


@cython.final
cdef class Join(NativeFuture):
    cdef readonly Promise promise
    cdef Waker waker

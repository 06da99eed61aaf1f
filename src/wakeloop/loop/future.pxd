from wakeloop.runtime.completion cimport Completion
from wakeloop.runtime.runtime cimport Runtime


cdef class AsyncioFuture(Completion):
    cdef object attributes


cdef int attach(Completion future, Runtime runtime) except -1
cdef Runtime runtime_of(object loop)
cdef object iterator_for(Completion future)

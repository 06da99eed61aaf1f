cimport cython

from wakeloop.runtime.runtime cimport Runtime


@cython.final
cdef class ForeignRuntime(Runtime):
    cdef object loop


cdef Runtime runtime_here()
cpdef report(str message, object error=*)

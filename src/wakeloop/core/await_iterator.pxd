from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from wakeloop.ffi.capi cimport PySendResult


cdef class AwaitIterator:
    # For BareYield, which shares the free list only if it adds no field of its own.
    cdef bint has_yielded


cdef inline PySendResult hand_over(value, PyObject** out, PySendResult status) noexcept:
    """Yield or return `value` from a function that was given to `install_send`."""
    Py_INCREF(value)
    out[0] = <PyObject*>value
    return status


cdef object finished(object value)

cimport cython
from cpython.object cimport PyObject

from wakeloop.ffi.csrc cimport wl_timer
from wakeloop.runtime.ready_queue cimport Runnable
from wakeloop.runtime.runtime cimport Runtime


cdef class Handle(Runnable):
    cdef unsigned char is_cancelled
    cdef unsigned char count
    cdef Runtime runtime
    cdef readonly object _callback
    # Up to two arguments are kept without their tuple: one object fewer for the collector to scan.
    cdef object first  # The whole tuple if there are more, and `count` is then 3.
    cdef object second
    cdef object context
    cdef list debug_notes  # In debug mode: the creator's stack, and the repr before a cancel.
    cdef object __weakref__

    cdef int prepare(
        self, Runtime runtime, object callback, PyObject** args, Py_ssize_t count, object context
    ) except -1
    cdef int report(self, object error, object callback, tuple args) except -1
    cpdef cancel(self)


@cython.final
cdef class TimerHandle(Handle):
    cdef wl_timer timer
    cdef readonly double _when


cdef int report_caught(Runtime runtime, dict details) except -1
cdef Handle new_handle(Runtime runtime, object callback, tuple args, object context)
cdef Handle call_soon(Runtime runtime, object callback, tuple args, object context)
cdef Handle queue_callback(
    Runtime runtime, object callback, PyObject** args, Py_ssize_t count, object context
)
cdef TimerHandle set_timer(
    Runtime runtime, double when, object callback, PyObject** args, Py_ssize_t count, object context
)

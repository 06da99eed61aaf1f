cimport cython
from cpython.object cimport PyObject

from wakeloop.core.csrc cimport wl_timer
from wakeloop.core.host cimport Host
from wakeloop.core.scheduler cimport Runnable


cdef class Handle(Runnable):
    cdef Host host
    cdef readonly object _callback
    # Up to two arguments are kept without their tuple: one object fewer for the collector to scan.
    cdef object first  # The whole tuple if there are more, and `count` is then 3.
    cdef object second
    cdef object context
    cdef list debug_notes  # In debug mode: where it was made, and its repr before cancelling.
    cdef object __weakref__

    cdef int prepare(
        self, Host host, object callback, PyObject** args, Py_ssize_t count, object context
    ) except -1
    cdef int report(self, object error, object callback, tuple args) except -1
    cpdef cancel(self)


@cython.final
cdef class TimerHandle(Handle):
    cdef wl_timer timer
    cdef readonly double _when


cdef int report_caught(Host host, dict details) except -1
cdef Handle new_handle(Host host, object callback, tuple args, object context)
cdef Handle call_soon(Host host, object callback, tuple args, object context)
cdef TimerHandle call_at(Host host, double when, object callback, tuple args, object context)
cdef Handle queue_callback(
    Host host, object callback, PyObject** args, Py_ssize_t count, object context
)
cdef TimerHandle set_timer(
    Host host, double when, object callback, PyObject** args, Py_ssize_t count, object context
)

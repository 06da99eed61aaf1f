cimport cython

from wakeloop.core.csrc cimport wl_timer
from wakeloop.core.host cimport Host
from wakeloop.core.scheduler cimport Runnable


cdef class Handle(Runnable):
    cdef Host host
    cdef readonly object _callback
    # Up to two arguments are kept without their tuple: one object fewer for the collector to scan.
    cdef object first  # The whole tuple, if there are more.
    cdef object second
    cdef readonly object _context
    cdef readonly object _source_traceback
    cdef str last_repr
    cdef readonly bint _cancelled
    cdef int count
    cdef object __weakref__

    cdef int prepare(self, Host host, object callback, tuple args, object context) except -1
    cdef int report(self, object error, object callback, tuple args) except -1
    cpdef cancel(self)


@cython.final
cdef class TimerHandle(Handle):
    cdef wl_timer timer
    cdef readonly object _when


cdef int report_caught(Host host, dict details) except -1
cdef Handle new_handle(Host host, object callback, tuple args, object context)
cdef Handle call_soon(Host host, object callback, tuple args, object context)
cdef TimerHandle call_at(Host host, object when, object callback, tuple args, object context)

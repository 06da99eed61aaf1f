from cpython.object cimport PyObject

from wakeloop.aio.backlog cimport Backlog
from wakeloop.core.host cimport Host
from wakeloop.core.reactor cimport Direction, Watch


cdef extern from "Python.h":
    # These leave an exception for `take_error`, which spares the hot paths a `try`.
    PyObject* try_method "PyObject_CallMethodNoArgs" (object instance, object name)
    PyObject* try_method_with "PyObject_CallMethodOneArg" (object instance, object name, object arg)


cdef class Connection:
    cdef Host host
    cdef Watch watch
    cdef object sock
    cdef object protocol
    cdef object server
    cdef object sockname
    cdef object peername
    cdef dict extra  # Made when someone first asks.
    cdef Backlog backlog  # None while nothing waits to be sent.
    cdef object drained  # A future for the backlog's end. Set for as long as a sendfile lasts.
    cdef object attributes
    cdef object __weakref__
    cdef unsigned lost  # Once nothing more can be sent: one, plus the writes dropped since.
    cdef bint is_open  # Whether the socket is still ours to close.
    cdef bint closing

    cdef int open(self, Host host, object sock, object peername, object server) except -1
    cdef int descriptor(self) except? -1
    cdef int when_ready(self, Direction direction, object callback) except -1
    cdef int fail(self, object error, str message) except -1
    cdef int report(self, object error, str message) except -1
    cdef int lose(self, object error) except -1
    cdef int end(self, object error) except -1
    cdef int tell_sendfile(self, object error) except -1
    cdef int release(self) except -1

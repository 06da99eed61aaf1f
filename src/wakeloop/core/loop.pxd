cimport cython

from wakeloop.core.task_host cimport TaskHost


@cython.final
cdef class LoopHost(TaskHost):
    cdef TaskHost workers  # Where `spawn` goes, or None for here.
    cdef object shuffle
    cdef Py_ssize_t jobs_out
    cdef bint is_running
    cdef bint stopping
    cdef unsigned turns

    cdef int begin_turn(self, bint may_sleep) except -1
    cdef int sleep(self) except -1
    cdef bint jump_clock(self) except -1
    cdef int run(self) except -1
    cdef bint run_one(self) except -1
    cdef bint tick(self) except -1
    cdef int close(self) except -1


cdef class LoopCore:
    cdef readonly LoopHost _host
    cdef public object _task_factory
    cdef object __weakref__

    cdef int check_call(self, object callback, str method, bint any_thread) except -1

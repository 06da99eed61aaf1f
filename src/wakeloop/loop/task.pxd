cimport cython
from libc.stdint cimport uint64_t

from wakeloop.runtime.raw_task cimport RawTask
from wakeloop.runtime.runtime cimport Runtime


cdef extern from *:
    ctypedef bint Flag "_Bool"  # One byte, where a bint takes four.


@cython.final
cdef class Task(RawTask):
    cdef public Flag _log_destroy_pending
    cdef public Flag _is_hidden  # From asyncio.all_tasks().
    cdef object name  # None means "Task-" and its number.
    cdef uint64_t number
    cdef object attributes

    cdef int prepare(self, Runtime runtime, object coroutine, object context) except -1
    cdef int start(self, Runtime runtime, coroutine, name, context, bint eager) except -1
    cdef int run_nested(self, Runtime current_runtime) except -1


@cython.final
cdef class Wakeup:
    cdef readonly Task task


cdef Task start_on(Task task, Runtime runtime, awaitable, name, context, str caller)
cdef int check_context(object context) except -1
cdef object swap_current_task(object loop, object task)
cpdef current_task()

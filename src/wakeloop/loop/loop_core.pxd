from wakeloop.loop.handle cimport Handle
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.reactor cimport Direction
from wakeloop.runtime.ready_queue cimport Runnable


cdef class LoopCore(CurrentThread):
    cdef public object _task_factory
    cdef public bint _timers_are_overridden
    cdef public bint _follows_forks
    cdef public bint _makes_asyncio_tasks
    cdef bint is_ticking
    cdef readonly Py_ssize_t _number  # From 1, in the order that they were made. 0 until then.
    cdef dict files  # What was passed to add_reader or add_writer, by (descriptor, direction).
    cdef object __weakref__

    cdef Handle add_handler(
        self, object file, Direction direction, object callback, tuple args, object context
    )
    cdef bint remove_handler(self, object file, Direction direction) except -1


cdef bint cancel_handler(Runnable old) except -1

from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.meter cimport Meter


cdef tuple place_of(object coroutine)
cdef str name_of_awaited(object task)
cdef str name_of_future(object future)
cdef str name_of_code(object runnable)
cdef tuple look_at_thread(Meter meter)
cdef object asyncio_task_stepped_by(callback)
cpdef list open_loops()
cpdef list runtimes_of(CurrentThread loop)
cdef list from_nearest(list frames)
cdef object unwrapped(object runnable)

from wakeloop.runtime.runtime cimport Runtime


cdef Runtime runtime_for_spawn(object awaitable, str caller)
cdef object future_awaited_by(task)

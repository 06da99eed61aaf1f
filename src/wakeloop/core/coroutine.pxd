cdef object as_coroutine(object awaitable, str caller)
cpdef list check_awaitables(object awaitables, str caller)

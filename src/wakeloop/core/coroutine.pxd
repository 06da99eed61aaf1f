cdef object as_coroutine(object awaitable, str caller)

cdef object swap_current_task(object loop, object task)
cdef object list_task(object task)
cdef int unlist_task(object reference) except -1

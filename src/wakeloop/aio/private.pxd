cdef int set_current_task(object loop, object task) except -1
cdef object list_task(object task)
cdef int unlist_task(object reference) except -1

cdef int set_current_task(object loop, object task) except -1
cdef int list_task_briefly(object task) except -1
cdef int unlist_task(object task) except -1
cdef int list_task_weakly(object task) except -1

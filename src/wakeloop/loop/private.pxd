cdef object swap_current_task(object loop, object task)

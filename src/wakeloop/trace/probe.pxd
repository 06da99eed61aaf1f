cdef tuple place_of(object coroutine)
cdef object awaited_by(object task)
cdef str name_of_future(object future)
cdef str name_of_code(object runnable)

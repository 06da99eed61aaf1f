cdef list frames_of(object link)

cdef list frames_of(object link)
cdef object first_referent(object wrapper)

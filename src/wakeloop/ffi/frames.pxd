cdef class HeldStill:
    cdef bint was_collecting


cdef list calls_of(object coroutine)
cdef list frames_to(object innermost, size_t outer_frame)
cdef list calls_in(list frames)
cdef object first_referent(object wrapper)

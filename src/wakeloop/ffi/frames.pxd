cdef bint hold_still() noexcept
cdef void let_go(bint was_collecting) noexcept
cdef list calls_of(object coroutine)
cdef list frames_to(object innermost, size_t outer_frame)
cdef list calls_in(list frames)
cdef object first_referent(object wrapper)

cimport cython


@cython.final
cdef class Ready:
    cdef readonly object value


# Between C functions a poll answers with the bare value, or with this class for PENDING.
@cython.final
cdef class RawPending:
    pass


cdef object to_poll(object outcome)
cdef object from_poll(object answer, object culprit)

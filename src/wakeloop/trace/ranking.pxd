cdef class Ranking:
    cdef dict running
    cdef dict longest
    cdef double shortest_kept

    cdef int begin(self, thread, tuple note) except -1
    cdef int end(self, thread, tuple place) except -1
    cdef object running_on(self, thread)
    cdef list polls(self)

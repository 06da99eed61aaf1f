from libc.stdint cimport uint64_t


cdef int begin_step(uint64_t serial) except -1
cdef int end_step() except -1
cdef list copy_samples()
cdef int reset_sampler() except -1

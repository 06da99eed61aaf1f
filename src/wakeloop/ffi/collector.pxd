cdef double seconds_collecting() noexcept

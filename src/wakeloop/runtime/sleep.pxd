from wakeloop.core.future cimport Future


cpdef double to_seconds(object duration, str caller) except? -1
cdef Future sleep_for(double seconds)
cdef double deadline_after(double now, double delay) noexcept
cdef double to_deadline(object time, str caller) except? -1
cdef Future sleep_to(double deadline)

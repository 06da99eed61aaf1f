from wakeloop.runtime.meter cimport Meter


cdef int keep_sampling() except -1
cdef tuple busiest_of_step(Meter meter, double began)

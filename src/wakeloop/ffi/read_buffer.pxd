cdef char* read_buffer() except NULL

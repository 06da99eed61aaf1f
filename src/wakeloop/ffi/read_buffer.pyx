"""Where a thread receives from sockets. What arrives is copied out before any Python code runs.

It is made at a thread's first read. A thread-local array would be reserved for every thread.
"""

from libc.stdlib cimport free, malloc

from wakeloop.ffi.socket_calls cimport LARGEST_READ


cdef extern from "<pthread.h>":
    ctypedef unsigned pthread_key_t

    int pthread_key_create(pthread_key_t* key, void (*destructor)(void*) noexcept nogil)
    void* pthread_getspecific(pthread_key_t key)
    int pthread_setspecific(pthread_key_t key, void* value)


cdef pthread_key_t key
if pthread_key_create(&key, free):
    raise MemoryError


cdef char* read_buffer() except NULL:
    """`LARGEST_READ` bytes of this thread's own."""
    cdef void* buffer = pthread_getspecific(key)
    if not buffer:
        buffer = malloc(LARGEST_READ)
        if not buffer or pthread_setspecific(key, buffer):
            free(buffer)
            raise MemoryError
    return <char*>buffer

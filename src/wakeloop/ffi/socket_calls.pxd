# socket_calls.h, which asyncio's transports and wakeloop.net share.

cdef extern from "socket_calls.h":
    enum:
        LARGEST_READ "WL_LARGEST_READ"
        LARGEST_SEND "WL_LARGEST_SEND"
        SEND_FLAGS "WL_SEND_FLAGS"

    bint would_block "wl_would_block" ()
    Py_ssize_t send "wl_send" (int fd, const char* data, Py_ssize_t size, int flags)
    Py_ssize_t receive "wl_receive" (int fd, void* space, Py_ssize_t size)

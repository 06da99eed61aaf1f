# The calls on descriptors in csrc/sys/, which the reactor, asyncio's transports and `net` share.

from libc.errno cimport errno
from libc.stdint cimport uint64_t

from wakeloop.ffi.capi cimport take_error


cdef extern from "sys/sockets.h":
    enum:
        LARGEST_READ "WL_LARGEST_READ"
        LARGEST_SEND "WL_LARGEST_SEND"
        MOST_PIECES "WL_MOST_PIECES"

    ctypedef struct Piece "wl_piece":
        pass

    bint would_block "wl_would_block" ()
    Py_ssize_t send "wl_send" (int fd, const char* data, Py_ssize_t size, int flags)
    Py_ssize_t receive "wl_receive" (int fd, void* space, Py_ssize_t size)
    Piece piece_at "wl_piece_at" (char* start, Py_ssize_t size)
    Py_ssize_t send_together "wl_send_pieces" (int fd, Piece* pieces, int count, int flags)


cdef extern from "sys/descriptors.h" nogil:
    ctypedef struct Identity "wl_identity":
        uint64_t device
        uint64_t inode

    bint identify "wl_identify" (int fd, Identity* identity)
    int close_descriptor "wl_close" (int fd)


cdef extern from "sys/errors.h":
    void set_os_error "wl_set_os_error" (int code)


cdef inline object error_for(int code):
    """What the socket module would raise for this code, which on Windows is Winsock's."""
    set_os_error(code)
    return take_error()


cdef inline object last_os_error():
    return error_for(errno)

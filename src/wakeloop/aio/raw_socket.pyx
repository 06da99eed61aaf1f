"""What the transports need in order to make system calls on a socket object's descriptor."""

from cpython.object cimport Py_TYPE
from libc.errno cimport errno

import os
from socket import SocketType


cdef extern from "<sys/socket.h>":
    enum:
        AF_INET
        AF_INET6


cdef object BaseSocket = SocketType
cdef object family_of = SocketType.family.__get__

# A socket object with no descriptor holds -1 there, and zero in the fields beside it.
if descriptor_in(BaseSocket.__new__(BaseSocket)) != -1:
    raise ImportError("wakeloop does not support this Python's socket objects: upgrade wakeloop")


cpdef bint is_plain(sock) except -1:
    """Whether it is a `socket.socket`, and not a subclass whose methods must be called."""
    return type(sock).__base__ is BaseSocket


cdef int descriptor_of_plain(sock) except? -1:
    """Ask for it each time: if the program closes the socket, its number goes to another."""
    if <void*>Py_TYPE(sock).tp_base != <void*>BaseSocket:
        raise TypeError(f"a socket.socket was expected, got {sock!r}")
    return descriptor_in(sock)


def needs_no_lookup(sock, address):
    """Whether `sock` is a plain Internet socket, and `address` a numeric (host, port) for it."""
    cdef Address parsed
    if not is_plain(sock):
        return False
    # The subclass's own `family` makes an enum member, which costs as much as a system call.
    cdef int family = family_of(sock)
    return family in (AF_INET, AF_INET6) and address_from_python(address, family, &parsed)


cdef object last_os_error():
    cdef int code = errno
    return OSError(code, os.strerror(code))

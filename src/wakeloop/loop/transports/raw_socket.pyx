"""What the transports need in order to make system calls on a socket object's descriptor."""

from cpython.object cimport Py_TYPE

from wakeloop.ffi.capi cimport take_error
from wakeloop.ffi.socket_calls cimport set_os_error

import _socket


cdef extern from "sys/sockets.h":
    enum:
        AF_INET
        AF_INET6


# Not `socket.SocketType` and `socket.socket`, which libraries such as gevent replace.
cdef object BaseSocket = _socket.socket
cdef object Socket = [cls for cls in BaseSocket.__subclasses__() if cls.__module__ == "socket"][0]
cdef object family_of = BaseSocket.family.__get__


cdef object blank_socket():
    return Socket.__new__(Socket)


cdef object closed_socket(tuple kind):
    """One of this family, type and protocol. Its `__init__` would open a descriptor."""
    sock = blank_socket()
    set_kind(sock, kind[0], kind[1], kind[2])
    sock._io_refs, sock._closed = 0, True
    return sock


cdef object sample = closed_socket((AF_INET, 1, 6))
if (descriptor_in(sample), sample.family, sample.type, sample.proto) != (-1, AF_INET, 1, 6):
    raise ImportError("wakeloop does not support this Python's socket objects: upgrade wakeloop")


cpdef bint is_plain(sock) except -1:
    """Whether it is a `socket.socket`, and not a subclass whose methods must be called."""
    return type(sock).__base__ is BaseSocket


cdef int descriptor_of_plain(sock) except? -1:
    """Ask for it each time: if the program closes the socket, its number goes to another."""
    if <void*>Py_TYPE(sock).tp_base != <void*>BaseSocket:
        raise TypeError(f"a socket.socket was expected, got {sock!r}")
    return descriptor_in(sock)


cpdef bint is_plain_internet(sock) except -1:
    # The subclass's own `family` makes an enum member, which costs as much as a system call.
    return is_plain(sock) and <int>family_of(sock) in (AF_INET, AF_INET6)


def needs_no_lookup(sock, address):
    """Whether `sock` is a plain Internet socket, and `address` a numeric (host, port) for it."""
    cdef Address parsed
    return is_plain_internet(sock) and address_from_python(address, family_of(sock), &parsed)


cpdef object os_error(int code):
    """What the socket module would raise for this code, which on Windows is Winsock's."""
    set_os_error(code)
    return take_error()

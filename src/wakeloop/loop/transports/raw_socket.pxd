cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.memoryview cimport PyMemoryView_GET_BUFFER


cdef extern from "raw_socket.h":
    struct sockaddr_in6:
        pass

    ctypedef struct Address "wl_address":
        unsigned size
        sockaddr_in6 v6  # The larger of the two kinds, which share their memory.

    int accept_connection "wl_accept" (int listener, Address* peer)
    void find_local_address "wl_local_address" (int fd, Address* address)
    void find_peer_address "wl_peer_address" (int fd, Address* address)
    bint is_internet "wl_is_internet" (const Address* address)
    bint same_address "wl_same_address" (const Address* one, const Address* other)
    bint same_host "wl_same_host" (const Address* one, const Address* other)
    unsigned port_of "wl_port_of" (const Address* address)
    object address_to_python "wl_address_to_python" (const Address* address)
    bint address_from_python "wl_address_from_python" (object value, int family, Address* address)
    int descriptor_in "wl_descriptor_in" (object sock)
    void set_kind "wl_set_kind" (object sock, int family, int type, int protocol)
    bint send_without_delay "wl_no_delay" (int fd)
    Py_ssize_t receive_from "wl_receive_from" (int fd, char* space, size_t size, Address* sender)
    Py_ssize_t send_to "wl_send_to" (int fd, const char* data, size_t size, const Address* to)


cdef extern from "Python.h":
    """
    #define wl_audit_send_to(sock, address) PySys_Audit("socket.sendto", "OO", sock, address)
    """
    int audit_send_to "wl_audit_send_to" (object sock, object address)


@cython.final
cdef class PeerNames:
    cdef int family
    cdef Address last_sender
    cdef object last_name

    cdef object name_of(self, const Address* sender)
    cdef bint parse(self, object name, Address* address) except -1


cpdef bint is_plain(object sock) except -1
cpdef bint is_plain_internet(object sock) except -1
cdef int descriptor_of_plain(object sock) except? -1
cdef object blank_socket()
cdef object closed_socket(tuple kind)
cdef char* read_buffer() except NULL


@cython.final
cdef class WriteBuffer:
    cdef object pieces  # A deque of bytes.
    cdef Py_ssize_t sent  # How much of the first piece has gone.
    cdef Py_ssize_t size

    cdef int keep(self, object piece, Py_ssize_t start) except -1
    cdef int flush(self, int fd) except -1


cdef object as_piece(object data)
cdef Py_ssize_t send_piece(int fd, object piece, int flags) noexcept
cdef Py_ssize_t send_pieces(int fd, object pieces, Py_ssize_t start, int flags) except -2


cdef inline Py_ssize_t size_of(object piece) noexcept:
    return PyBytes_GET_SIZE(piece) if type(piece) is bytes else PyMemoryView_GET_BUFFER(piece).len


cdef inline char* start_of(piece) noexcept:
    if type(piece) is bytes:
        return PyBytes_AS_STRING(piece)
    return <char*>PyMemoryView_GET_BUFFER(piece).buf

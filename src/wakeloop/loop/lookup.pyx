# distutils: sources = csrc/resolver.c
"""`socket.getaddrinfo` as a future, which resolver.c answers on a thread of its own."""

cimport cython
from cpython.number cimport PyNumber_Index as index
from libc.string cimport memcpy, memset

from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.loop.transports.raw_socket cimport Address, address_to_python

import _socket
import os
import socket
from types import BuiltinFunctionType, FunctionType

from wakeloop.system.forks import register_at_fork


cdef extern from "Python.h":
    int PySys_Audit(const char* event, const char* format, ...) except -1


cdef extern from "resolver.h" nogil:
    struct addrinfo:
        int ai_flags, ai_family, ai_socktype, ai_protocol
        unsigned ai_addrlen
        void* ai_addr
        char* ai_canonname
        addrinfo* ai_next

    ctypedef struct wl_lookup:
        pass

    ctypedef struct wl_answer:
        int status
        int system_error
        addrinfo* addresses

    enum:
        EAI_SYSTEM

    const char* wl_lookup_error_text(int status)
    void wl_resolver_init()
    wl_lookup* wl_lookup_new(const char*, const char*, const addrinfo* hints, const void* owner)
    const wl_answer* wl_lookup_poll(wl_lookup* lookup, const wl_waker* waker)
    void wl_lookup_drop(wl_lookup* lookup)
    void wl_resolver_pause()
    void wl_resolver_resume()
    void wl_resolver_inherit(const void* owner)


cdef dict SOCKET_MODULE = vars(socket)
cdef dict FAMILIES = {member.value: member for member in socket.AddressFamily}
cdef dict KINDS = {member.value: member for member in socket.SocketKind}
cdef tuple PLAIN_TYPES = (str, bytes, type(None))


@cython.final
@cython.internal
cdef class Lookup(BuiltinFuture):
    cdef wl_lookup* raw  # NULL once it is closed.
    cdef object host

    def __dealloc__(self):
        if self.raw:
            wl_lookup_drop(self.raw)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        if not self.raw:
            raise TypeError(f"{self!r} is empty: get one from loop.getaddrinfo()")
        cdef const wl_answer* answer = wl_lookup_poll(self.raw, waker)
        if not answer:
            return RawPending
        if answer.status == EAI_SYSTEM:
            raise OSError(answer.system_error, os.strerror(answer.system_error))
        if answer.status:
            raise socket.gaierror(answer.status, wl_lookup_error_text(answer.status).decode())
        return list_of(answer.addresses)

    cdef int do_close(self) except -1:
        cdef wl_lookup* raw = self.raw
        self.raw = NULL
        if raw:
            wl_lookup_drop(raw)
        return 0

    def __repr__(self):
        return f"getaddrinfo({self.host!r})"


cdef list list_of(const addrinfo* info):
    cdef Address address
    cdef list found = []
    while info:
        address.size = min(info.ai_addrlen, sizeof(address.v6))
        memcpy(&address.v6, info.ai_addr, address.size)
        found.append((
            FAMILIES.get(info.ai_family, info.ai_family),
            KINDS.get(info.ai_socktype, info.ai_socktype),
            info.ai_protocol,
            info.ai_canonname.decode() if info.ai_canonname else "",
            address_to_python(&address),
        ))
        info = info.ai_next
    return found


cdef bint getaddrinfo_is_replaced() except -1:
    function = socket.getaddrinfo
    return (
        type(function) is not FunctionType
        or function.__globals__ is not SOCKET_MODULE
        or type(_socket.getaddrinfo) is not BuiltinFunctionType
    )


def new_lookup(loop, host, port, family, kind, protocol, flags):
    """A future of `socket.getaddrinfo`'s result, or None if that very function must be called.

    It must if a program has replaced it, or has passed arguments that only it can judge.
    """
    cdef addrinfo hints
    cdef bint is_number = type(port) is int and 0 <= port <= 65535
    if getaddrinfo_is_replaced() or type(host) not in PLAIN_TYPES:
        return None
    if not is_number and type(port) not in PLAIN_TYPES:
        return None
    memset(&hints, 0, sizeof(hints))
    try:
        hints.ai_family, hints.ai_socktype = index(family), index(kind)
        hints.ai_protocol, hints.ai_flags = index(protocol), index(flags)
    except (TypeError, OverflowError):
        return None
    cdef bytes name = encode_host(host) if type(host) is str else host
    cdef bytes service = str(port).encode() if is_number or type(port) is str else port
    PySys_Audit(
        "socket.getaddrinfo", "OOiii", <void*>host, <void*>port,
        hints.ai_family, hints.ai_socktype, hints.ai_protocol,
    )
    cdef Lookup lookup = Lookup.__new__(Lookup)
    lookup.host = host
    lookup.raw = wl_lookup_new(text_or_null(name), text_or_null(service), &hints, <void*>loop)
    if not lookup.raw:
        raise MemoryError
    return lookup


cdef bytes encode_host(str host):
    """The codec is slow, and leaves an ASCII name as it is unless a label is empty or too long."""
    if len(host) < 64 and host.isascii() and not host.startswith(".") and ".." not in host:
        return host.encode()
    return host.encode("idna")


cdef const char* text_or_null(bytes text) noexcept:
    if text is None:
        return NULL
    return text


def pause_lookups():
    """End the resolver's threads. New look-ups wait for `resume_lookups`."""
    with nogil:
        wl_resolver_pause()


def resume_lookups():
    wl_resolver_resume()


def inherit_lookups(loop):
    """In a forked child, run again the look-ups that `loop` was waiting for."""
    wl_resolver_inherit(<void*>loop)


wl_resolver_init()
register_at_fork(before=pause_lookups, after_in_parent=resume_lookups)

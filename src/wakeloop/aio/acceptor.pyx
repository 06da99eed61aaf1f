"""Accepting plain connections, in the turns in which asyncio would, without a task for each."""

cimport cython
from cpython.object cimport PyObject

from wakeloop.aio.connection cimport try_method
from wakeloop.aio.stream_transport cimport open_transport
from wakeloop.core.capi cimport steal, take_error
from wakeloop.core.handle cimport call_soon
from wakeloop.core.loop cimport LoopCore

import socket

cdef object Socket = socket.socket


@cython.final
cdef class Acceptor:
    """The reader of a listening socket. `fallback` is asyncio's, for all that is unusual."""

    cdef LoopCore loop
    cdef object listener
    cdef object protocol_factory
    cdef object server
    cdef object fallback
    cdef object family, kind, proto
    cdef Py_ssize_t backlog

    def __cinit__(self, LoopCore loop not None, listener, factory, server, backlog, fallback):
        self.loop, self.listener, self.protocol_factory = loop, listener, factory
        self.server, self.backlog, self.fallback = server, backlog, fallback
        self.family, self.kind = int(listener.family), int(listener.type)
        self.proto = listener.proto

    def accept(self):
        cdef PyObject* accepted
        cdef Py_ssize_t _
        # Debug mode logs each connection, and a task factory expects to see a task for it.
        if self.loop._host.debug or self.loop._task_factory is not None:
            return self.fallback()
        for _ in range(self.backlog + 1):
            accepted = try_method(self.listener, "_accept")
            if not accepted:
                error = take_error()
                if not isinstance(error, OSError):
                    raise error
                # If descriptors have run out, asyncio's finds that too, and backs off.
                return None if isinstance(error, BlockingIOError) else self.fallback()
            fd, address = steal(accepted)
            sock = Socket(self.family, self.kind, self.proto, fd)
            sock.setblocking(False)
            call_soon(self.loop._host, self.connect, (sock, address), None)

    def connect(self, sock, address):
        try:
            open_transport(
                self.loop._host, sock, self.protocol_factory(), None, address, self.server
            )
        except BaseException as error:
            # The server may have closed meanwhile. Outside debug mode asyncio reports nothing.
            sock.close()
            if isinstance(error, (SystemExit, KeyboardInterrupt)):
                raise

"""Accepting plain TCP connections, in the turns in which asyncio would, without a task for each."""

cimport cython

from wakeloop.aio.raw_socket cimport Address, accept_connection, descriptor_of_plain
from wakeloop.aio.stream_transport cimport StreamTransport
from wakeloop.core.handle cimport call_soon
from wakeloop.core.loop cimport LoopCore
from wakeloop.core.socket_calls cimport would_block


@cython.final
cdef class Acceptor:
    """The reader of a listening socket. `fallback` is asyncio's, for all that is unusual."""

    cdef LoopCore loop
    cdef object listener
    cdef object protocol_factory
    cdef object server
    cdef object fallback
    cdef tuple kind
    cdef Py_ssize_t backlog

    def __cinit__(self, LoopCore loop not None, listener, factory, server, backlog, fallback):
        self.loop, self.listener, self.protocol_factory = loop, listener, factory
        self.server, self.backlog, self.fallback = server, backlog, fallback
        self.kind = (listener.family, listener.type, listener.proto)

    def accept(self):
        cdef StreamTransport transport
        cdef Address peer
        cdef Py_ssize_t _
        cdef int fd
        # Debug mode logs each connection, and a task factory expects to see a task for it.
        if self.loop._host.debug or self.loop._task_factory is not None:
            return self.fallback()
        for _ in range(self.backlog + 1):
            fd = accept_connection(descriptor_of_plain(self.listener), &peer)
            if fd < 0:
                # If descriptors have run out, asyncio's finds that too, and backs off.
                return None if would_block() else self.fallback()
            transport = StreamTransport.__new__(StreamTransport)
            transport.take_descriptor(fd, self.kind, &peer)
            call_soon(self.loop._host, self.connect, (transport,), None)

    def connect(self, StreamTransport transport not None):
        try:
            transport.start(self.loop._host, self.protocol_factory(), self.server)
        except BaseException as error:
            # The server may have closed meanwhile. Outside debug mode asyncio reports nothing.
            transport.close_socket()
            if isinstance(error, (SystemExit, KeyboardInterrupt)):
                raise

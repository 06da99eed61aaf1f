"""The reactor, for a future of your own."""

cimport cython
from libc.errno cimport EBADF
from libc.limits cimport INT_MAX

from wakeloop.core.poll cimport RawPending, to_poll
from wakeloop.core.waker cimport Context, Waker
from wakeloop.runtime.reactor cimport READ, WRITE, Direction, Registration, Waiter, identity_of
from wakeloop.runtime.runtime cimport require_runtime


@cython.final
cdef class Side:
    """One direction of an AsyncFd."""

    cdef Waiter waiter
    cdef Waker waker  # None unless it is waiting.
    cdef unsigned long times_ready

    def __cinit__(self):
        self.waiter = Waiter.__new__(Waiter)


@cython.final
cdef class AsyncFd:
    """Tells a future when a descriptor is ready. It never closes the descriptor.

    `file` is a descriptor or has `fileno()`. Try the non-blocking call first, and poll this when
    that would block. Each direction keeps only the newest waker, so give each task its own.
    """

    cdef object file
    cdef int fd
    cdef tuple identity  # None once this is closed.
    cdef Side reading
    cdef Side writing

    def __cinit__(self, file):
        if not isinstance(file, int) and not hasattr(file, "fileno"):
            raise TypeError(f"AsyncFd() needs a descriptor or a file with fileno(), not {file!r}")
        self.file = file
        fd = file if isinstance(file, int) else file.fileno()
        self.fd = fd if 0 <= fd <= INT_MAX else -1
        self.identity = identity_of(self.fd)
        if self.identity is None:
            raise OSError(EBADF, f"AsyncFd() needs an open descriptor, and {file!r} is not")
        self.reading, self.writing = Side(), Side()

    def poll_readable(self, Context cx not None):
        """`Ready(None)` once for each time it is found readable, and else `PENDING`."""
        return to_poll(self.poll(self.reading, READ, cx.waker))

    def poll_writable(self, Context cx not None):
        """`Ready(None)` once for each time it is found writable, and else `PENDING`."""
        return to_poll(self.poll(self.writing, WRITE, cx.waker))

    cdef object poll(self, Side side, Direction direction, Waker waker):
        reactor = require_runtime("AsyncFd").reactor
        cdef Registration registration
        with cython.critical_section(self):
            identity = self.identity
            if identity is None or identity_of(self.fd) != identity:
                side.waker = None
                side.waiter.cancel()
                raise OSError(
                    EBADF,
                    f"{self!r} or its descriptor was closed while in use: "
                    "cancel whatever waits on it first",
                )
            registration = reactor.register(self.fd)
            if side.waker is not None and side.waiter.registration is registration:
                if registration.times_ready[<int>direction] != side.times_ready:
                    side.waker = None
                    return None
                if side.waker.will_wake(waker):
                    return RawPending
            side.times_ready = registration.times_ready[<int>direction]
            side.waker = None
            side.waiter.wait(registration, direction, &waker.raw)
            side.waker = waker
        return RawPending

    def close(self):
        """Stop watching. Whoever waits gets an OSError. The descriptor stays open."""
        cdef Side side
        for side in (self.reading, self.writing):
            with cython.critical_section(self):
                self.identity = None
                waker, side.waker = side.waker, None
                side.waiter.cancel()
            if waker is not None:
                waker.wake_by_ref()

    def fileno(self):
        return self.fd

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __repr__(self):
        return f"<AsyncFd fd={self.fd}>"

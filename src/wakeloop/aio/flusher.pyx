# distutils: sources = csrc/flusher.c
"""When a TCP write is corked: sent with `MSG_MORE`, for flusher.c to push a moment later.

The kernel has the bytes either way. Corking pays only if the loop has something else to do while
they are transmitted, so a loop that runs out of I/O pushes them itself.
"""

cimport cython

from wakeloop.core.scheduler cimport this_thread
from wakeloop.core.turn cimport IdleWork, LoopHost

import os
import sys


cdef extern from "flusher.h" nogil:
    int wl_cork_flag(Cork* cork, int fd)
    void wl_cork_list(Cork* cork, int fd)
    void wl_cork_release(Cork* cork)
    bint wl_flusher_has_work()
    void wl_flusher_push_all()


cdef enum:
    LARGEST_CORKED_WRITE = 32 * 1024  # A larger one fills packets by itself.


@cython.final
@cython.internal
cdef class PushCorked(IdleWork):
    cdef bint is_waiting(self) noexcept:
        return wl_flusher_has_work()

    cdef void run(self) noexcept:
        if wl_flusher_has_work():
            wl_flusher_push_all()


cdef PushCorked PUSH_CORKED = PushCorked()
cdef bint is_enabled = sys.platform == "linux" and os.environ.get("WAKELOOP_FLUSHER") != "0"


cdef bint enable_corking(LoopHost host) except -1:
    """Prepare a loop for corked writes, and say whether there may be any."""
    if is_enabled:
        host.idle_work = PUSH_CORKED
    return is_enabled


cdef int cork_flag(LoopHost host, Cork* cork, int fd, Py_ssize_t size) noexcept:
    """`MSG_MORE` if this write is to be corked, and else 0. `push_soon` must follow its send."""
    if size > LARGEST_CORKED_WRITE or this_thread().host != <void*>host:
        return 0
    return wl_cork_flag(cork, fd) if host.scheduler.has_entries() else 0


cdef void push_soon(Cork* cork, int fd) noexcept:
    wl_cork_list(cork, fd)


cdef void push_now(Cork* cork) noexcept:
    """Push, and keep the flusher off the socket until its next corked write."""
    wl_cork_release(cork)

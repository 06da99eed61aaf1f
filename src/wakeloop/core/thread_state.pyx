"""What belongs to a thread, and to the process."""

import os


cdef extern from *:
    "static _Thread_local wl_thread wl_this_thread;"
    ThreadState wl_this_thread


cdef ThreadState* this_thread() noexcept nogil:
    return &wl_this_thread


def _count_fork():
    global forks
    forks += 1


os.register_at_fork(after_in_child=_count_fork)

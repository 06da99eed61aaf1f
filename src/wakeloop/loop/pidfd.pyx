"""`os.pidfd_open`, which a Python that was built for an older Linux lacks, as conda's do."""

from cpython.exc cimport PyErr_SetFromErrno


cdef extern from "sys/pidfd.h":
    int wl_pidfd_open(int pid)


def open_pidfd(int pid):
    """A descriptor that becomes readable when the process exits. Children do not inherit it."""
    cdef int fd = wl_pidfd_open(pid)
    if fd < 0:
        PyErr_SetFromErrno(OSError)
    return fd

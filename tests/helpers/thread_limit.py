"""A process at its limit on threads. No system has room for a stack as large as these ask for."""

import contextlib
import ctypes
import threading


@contextlib.contextmanager
def no_new_python_thread():
    before = threading.stack_size(1 << 60)
    try:
        yield
    finally:
        threading.stack_size(before)


def allow_no_c_thread():
    """For the rest of the process's life, on Linux."""
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
    assert libc.pthread_setattr_default_np(attributes) == 0

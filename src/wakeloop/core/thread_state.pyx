"""What belongs to a thread, and to the process."""

from cpython.ref cimport Py_INCREF

from wakeloop.ffi.capi cimport PyErr_WriteUnraisable, restore_error, steal

from wakeloop.system.forks import register_at_fork


cdef extern from "sys/compiler.h":
    "static WL_THREAD_LOCAL wl_thread wl_this_thread;"
    ThreadState wl_this_thread


cdef ThreadState* this_thread() noexcept nogil:
    return &wl_this_thread


cdef void report_unraisable(error, culprit) noexcept:
    """Deal with an error that has no caller to go to, such as a waker's or a hook's.

    A signal handler can raise an exit in any Python code, and that must still end the run. So an
    exit is held for this thread's run loop. Anything else goes to `sys.unraisablehook`.
    """
    cdef ThreadState* thread = this_thread()
    if thread.runtime and isinstance(error, (SystemExit, KeyboardInterrupt)):
        if not thread.held_exit:
            Py_INCREF(error)
            thread.held_exit = <void*>error
    else:
        restore_error(error)
        PyErr_WriteUnraisable(culprit)


cdef void call_and_report(function, tuple args) noexcept:
    try:
        function(*args)
    except BaseException as error:
        report_unraisable(error, function)


cdef int raise_held_exit() except -1:
    cdef void* held = this_thread().held_exit
    if held:
        this_thread().held_exit = NULL
        raise steal(held)
    return 0


def _count_fork():
    global forks
    forks += 1


register_at_fork(after_in_child=_count_fork)

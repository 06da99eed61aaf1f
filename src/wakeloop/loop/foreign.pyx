"""Running a task where there is no executor of ours: on another project's loop, or by hand."""

cimport cython

from wakeloop.core.thread_state cimport this_thread
from wakeloop.ffi.lazy_context cimport made
from wakeloop.runtime.runtime cimport Runtime, current_runtime

import logging

from wakeloop.core.asyncio_bridge import running_loop


@cython.final
cdef class ForeignRuntime(Runtime):
    """Stands in for a runtime. It has no queue, timers or reactor, and its loop may be None."""

    cdef object get_loop(self):
        return self.loop

    cdef int call_back(self, callback, argument, context) except -1:
        self.loop.call_soon(callback, argument, context=made(context))
        return 0


cdef Runtime runtime_here():
    cdef Runtime runtime = current_runtime()
    if runtime is None:
        runtime = ForeignRuntime.__new__(ForeignRuntime)
        (<ForeignRuntime>runtime).loop, runtime.thread = running_loop(), this_thread()
    return runtime


cpdef report(str message, error=None):
    """Tell the loop's exception handler of something that no `await` will see."""
    loop = runtime_here().get_loop()
    if loop is None:
        logging.getLogger("asyncio").error("%s", message, exc_info=error)
    elif isinstance(error, (SystemExit, KeyboardInterrupt)):
        loop.call_soon_threadsafe(_exit, error)
    else:
        details = {} if error is None else {"exception": error}
        loop.call_exception_handler({"message": message} | details)


def _exit(request):
    raise request

"""Callbacks in the ready queue: asyncio's `Handle` and `TimerHandle`."""

cimport cython
from cpython.object cimport Py_EQ, Py_NE, PyObject, PyObject_RichCompare
from cpython.ref cimport Py_XDECREF
from libc.math cimport INFINITY, isnan

from wakeloop.ffi.capi cimport (
    PY_VECTORCALL_ARGUMENTS_OFFSET,
    PyErr_GetHandledException,
    PyErr_SetHandledException,
    PyObject_Vectorcall,
    PySequence_Fast_ITEMS,
    take_error,
)
from wakeloop.ffi.lazy_context cimport capture_context, context_in, enter_context, leave_context
from wakeloop.runtime.ready_queue cimport Runnable, gc_track
from wakeloop.runtime.runtime cimport Runtime

import asyncio

from wakeloop.loop.private import extract_stack, format_callback


cdef extern from "capi.h":
    PyObject** wl_context_slot(Handle owner)


cdef extern from "handle_memory.h":
    void wl_recycle_handles(object cls)


@cython.trashcan(True)
cdef class Handle(Runnable):
    """A callback that the loop will run, unless it is cancelled."""

    cdef int prepare(
        self, Runtime runtime, callback, PyObject** args, Py_ssize_t count, context
    ) except -1:
        cdef Py_ssize_t index
        self.runtime = runtime
        self._callback = callback
        self.count = min(count, 3)
        if count > 2:
            self.first = tuple([<object>args[index] for index in range(count)])
        elif count:
            self.first = <object>args[0]
            if count == 2:
                self.second = <object>args[1]
        self.context = capture_context() if context is None else context
        if runtime.debug:
            self.debug_notes = [extract_stack(), None]
        return 0

    cdef int run(self) except -1:
        cdef PyObject* result = NULL
        cdef PyObject* args[3]
        with cython.critical_section(self):
            if self.is_cancelled:
                return 0
            callback, first, second = self._callback, self.first, self.second
        args[1], args[2] = <PyObject*>first, <PyObject*>second
        error = None
        cdef int entered = enter_context(wl_context_slot(self))
        if entered < 0:
            error = take_error()
        else:
            if self.count > 2:
                result = PyObject_Vectorcall(
                    callback, PySequence_Fast_ITEMS(first), len(<tuple>first), NULL
                )
            else:  # With a spare slot in front, a bound method need not copy the arguments.
                result = PyObject_Vectorcall(
                    callback, args + 1, self.count | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL
                )
            if not result:
                error = take_error()
            if leave_context(wl_context_slot(self), entered) < 0:
                error = take_error()
            Py_XDECREF(result)
        if error is not None:
            self.report(error, callback, as_tuple(self.count, first, second))
        return 0

    cdef int report(self, error, callback, tuple args) except -1:
        if isinstance(error, (SystemExit, KeyboardInterrupt)):
            raise error
        call = format_callback(callback, args, self.runtime.debug)
        details = {"message": f"Exception in callback {call}", "exception": error, "handle": self}
        if self._source_traceback:
            details["source_traceback"] = self._source_traceback
        return report_caught(self.runtime, details)

    cpdef cancel(self):
        """Keep the callback from running, and let go of it and its arguments."""
        # Unlike Python 3.14's, a cancel from another thread does not wait for a running callback.
        with cython.critical_section(self):
            if not self.is_cancelled:
                self.is_cancelled = True
                if self.debug_notes is not None:
                    self.debug_notes[1] = repr(self)
                self._callback = self.first = self.second = None

    def cancelled(self):
        return <bint>self.is_cancelled

    def get_context(self):
        return context_in(wl_context_slot(self))

    @property
    def _cancelled(self):
        return self.cancelled()

    @property
    def _context(self):
        return self.get_context()

    @property
    def _source_traceback(self):
        return None if self.debug_notes is None else self.debug_notes[0]

    @property
    def _args(self):
        with cython.critical_section(self):
            return None if self.is_cancelled else as_tuple(self.count, self.first, self.second)

    @property
    def __class__(self):
        return asyncio.Handle

    def __repr__(self):
        with cython.critical_section(self):
            callback = self._callback
        if self.debug_notes is not None and self.debug_notes[1] is not None:
            return self.debug_notes[1]
        parts = [type(self).__name__]
        if self.is_cancelled:
            parts.append("cancelled")
        if type(self) is TimerHandle:
            parts.append(f"when={(<TimerHandle>self)._when}")
        if callback is not None:
            parts.append(format_callback(callback, self._args, self.runtime.debug))
        if self._source_traceback:
            frame = self._source_traceback[-1]
            parts.append(f"created at {frame[0]}:{frame[1]}")
        return f"<{' '.join(parts)}>"


@cython.final
cdef class TimerHandle(Handle):
    """A callback that the loop will run at a time."""

    cpdef cancel(self):
        Handle.cancel(self)
        self.runtime.timers.cancel(&self.timer)

    def when(self):
        return self._when

    @property
    def __class__(self):
        return asyncio.TimerHandle

    def __hash__(self):
        return hash(self._when)

    def __richcmp__(self, other, int operation):
        if type(other) is not TimerHandle:
            return NotImplemented
        if operation == Py_EQ or operation == Py_NE:
            return (contents(self) == contents(other)) == (operation == Py_EQ)
        return PyObject_RichCompare(self._when, other._when, operation)


wl_recycle_handles(Handle)


cdef int report_caught(Runtime runtime, dict details) except -1:
    """Call the loop's exception handler as if from an `except`, so `logging.exception` works."""
    cdef PyObject* outer = PyErr_GetHandledException()
    error = details["exception"]
    PyErr_SetHandledException(<PyObject*>error)
    try:
        runtime.get_loop().call_exception_handler(details)
    finally:
        PyErr_SetHandledException(outer)
        Py_XDECREF(outer)
    return 0


cdef tuple as_tuple(int count, first, second):
    return first if count > 2 else (first, second)[:count]


cdef tuple contents(handle):
    return handle._when, handle._callback, handle._args, handle._cancelled


cdef Handle queue_callback(Runtime runtime, callback, PyObject** args, Py_ssize_t count, context):
    """Queue a callback, from any thread."""
    cdef Handle handle = Handle.__new__(Handle)
    handle.prepare(runtime, callback, args, count, context)
    if not runtime.ready_queue.hides_handles:  # A running loop's handles are never garbage.
        gc_track(<void*>handle)
    if not runtime.ready_queue.push(handle):
        raise RuntimeError("Event loop is closed")
    return handle


cdef TimerHandle set_timer(
    Runtime runtime, double when, callback, PyObject** args, Py_ssize_t count, context
):
    cdef TimerHandle handle = TimerHandle.__new__(TimerHandle)
    handle.prepare(runtime, callback, args, count, context)
    handle._when = when
    # NaN would break the heap's order. asyncio runs such a timer at once.
    runtime.timers.run_at(&handle.timer, -INFINITY if isnan(when) else when, handle)
    return handle


# The same, for arguments in a tuple.

cdef Handle new_handle(Runtime runtime, callback, tuple args, context):
    cdef Handle handle = Handle.__new__(Handle)
    handle.prepare(runtime, callback, PySequence_Fast_ITEMS(args), len(args), context)
    gc_track(<void*>handle)
    return handle


cdef Handle call_soon(Runtime runtime, callback, tuple args, context):
    return queue_callback(runtime, callback, PySequence_Fast_ITEMS(args), len(args), context)

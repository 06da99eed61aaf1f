"""What `loop.create_future()` gives: a result that someone else will set."""

cimport cython
from cpython.object cimport PyObject
from cpython.version cimport PY_VERSION_HEX

from wakeloop.core.await_iterator cimport AwaitIterator, hand_over
from wakeloop.ffi.capi cimport (
    PYGEN_ERROR,
    PYGEN_NEXT,
    PYGEN_RETURN,
    PyObject_GenericGetDict,
    PySendResult,
    install_dict,
    install_send,
    sendfunc,
    set_error,
)
from wakeloop.runtime.completion cimport (
    CANCELLED,
    RAISED,
    SUCCEEDED,
    UNFINISHED,
    Completion,
    cancellation,
    raised,
)
from wakeloop.runtime.current_thread cimport CurrentThread
from wakeloop.runtime.runtime cimport Runtime

import asyncio

from wakeloop.loop.attributes import FutureAttributes
from wakeloop.loop.private import extract_stack
from wakeloop.runtime.completion import NO_STOP_ITERATION


cdef extern from "capi.h":
    PyObject** wl_dict_slot(AsyncioFuture owner)
    void wl_clear_dict(AsyncioFuture owner)


cdef object asyncio_future_type = asyncio.Future


@cython.trashcan(True)
cdef class AsyncioFuture(Completion, FutureAttributes):
    """Our `asyncio.Future`, which passes for the real one in `isinstance`."""

    def __cinit__(self):
        wl_clear_dict(self)

    def __init__(self, *, loop=None):
        attach(self, runtime_of(loop))

    def set_result(self, result, /):
        self.check_bound()
        if not self.complete(SUCCEEDED, result):
            raise asyncio.InvalidStateError("invalid state")

    def set_exception(self, exception, /):
        self.check_bound()
        if self.state == UNFINISHED:
            if isinstance(exception, type) and issubclass(exception, BaseException):
                exception = exception()
            if not isinstance(exception, BaseException):
                raise TypeError("invalid exception object")
            if PY_VERSION_HEX < 0x030C0000 and type(exception) is StopIteration:
                raise TypeError(NO_STOP_ITERATION)
            if self.complete(RAISED, raised(exception)):
                return
        raise asyncio.InvalidStateError("invalid state")

    def cancel(self, msg=None):
        self.check_bound()
        self._is_unretrieved = False
        return self.state == UNFINISHED and self.complete(CANCELLED, cancellation(None, msg))

    def __await__(self):
        return iterator_for(self)

    def __iter__(self):
        return iterator_for(self)

    @property
    def __class__(self):
        return asyncio_future_type if type(self) is AsyncioFuture else type(self)

    @property
    def __dict__(self):
        return PyObject_GenericGetDict(self, NULL)


# Libraries set attributes of their own on futures.
cdef AsyncioFuture sample = AsyncioFuture.__new__(AsyncioFuture)
install_dict(sample, wl_dict_slot(sample))
sample = None  # Or a search of the heap would find it.


cdef int attach(Completion future, Runtime runtime) except -1:
    with cython.critical_section(future):
        if future.runtime is not None:
            raise RuntimeError(f"{future!r} is already initialized")
        future.runtime = runtime
    if runtime.debug:
        future._source_traceback = extract_stack()
    return 0


cdef Runtime runtime_of(loop):
    if loop is None:
        loop = asyncio.get_event_loop()
    if not isinstance(loop, CurrentThread):
        raise TypeError(f"{loop!r} is not a wakeloop loop: make one with wakeloop.new_event_loop()")
    return loop


@cython.final
@cython.internal
cdef class FutureIterator(AwaitIterator):
    """One `await` of a future or a task, in asyncio's way: it yields the future itself."""

    cdef Completion future

    def __await__(self):
        return self


cdef object iterator_for(Completion future):
    future.check_bound()
    cdef FutureIterator iterator = FutureIterator.__new__(FutureIterator)
    iterator.future = future
    return iterator


cdef PySendResult resume(PyObject* iterator, PyObject* value, PyObject** out) except PYGEN_ERROR:
    cdef Completion future = (<FutureIterator>iterator).future
    out[0] = NULL
    with cython.critical_section(future):
        if future.state == SUCCEEDED:
            return hand_over(future.outcome, out, PYGEN_RETURN)
        if future.state == UNFINISHED:
            if future._asyncio_future_blocking:
                raise RuntimeError("await wasn't used with future")
            future._asyncio_future_blocking = True
            return hand_over(future, out, PYGEN_NEXT)
    set_error(future.error())
    return PYGEN_ERROR


install_send(FutureIterator, <sendfunc>resume)

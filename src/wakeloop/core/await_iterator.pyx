"""What a coroutine needs of the iterator that it awaits: `send`, `throw` and `close`."""

cimport cython
from cpython.object cimport PyObject
from cpython.version cimport PY_VERSION_HEX

from wakeloop.ffi.capi cimport (
    METH_FASTCALL,
    PYGEN_ERROR,
    PYGEN_RETURN,
    PyCFunction,
    PySendResult,
    install_method,
    install_send,
    restore_error,
    sendfunc,
)

import warnings


@cython.freelist(128)
cdef class AwaitIterator:
    """A subclass has `__next__`, or gets one from `install_send`."""

    def __iter__(self):
        return self

    def send(self, value):
        return next(self)

    def throw(self, kind, value=None, traceback=None, /):
        """Close, and raise the error. The function `throw` is the body."""

    def close(self):
        pass


cdef PyObject* throw(iterator, PyObject** args, Py_ssize_t count) except NULL:
    # A `raise` in Cython would add a frame to the error's traceback, and replace its `__context__`.
    if not 1 <= count <= 3:
        raise TypeError(f"throw expected 1 to 3 arguments, got {count}")
    if count > 1 and PY_VERSION_HEX >= 0x030C0000:
        warnings.warn("throw() with three arguments is deprecated", DeprecationWarning)
    error = exception_to_throw(
        <object>args[0],
        <object>args[1] if count > 1 else None,
        <object>args[2] if count > 2 else None,
    )
    iterator.close()
    restore_error(error)
    return NULL


cdef object exception_to_throw(kind, value, traceback):
    """The arguments of a generator's `throw`, as one exception."""
    if isinstance(kind, BaseException):
        if value is not None:
            raise TypeError("instance exception may not have a separate value")
        error = kind
    elif not (isinstance(kind, type) and issubclass(kind, BaseException)):
        raise TypeError(f"exceptions must derive from BaseException, and {kind!r} does not")
    elif isinstance(value, kind):
        error = value
    else:
        error = kind() if value is None else kind(value)
    return error if traceback is None else error.with_traceback(traceback)


install_method(AwaitIterator, AwaitIterator.throw, <PyCFunction>throw, METH_FASTCALL)


@cython.final
@cython.internal
cdef class Finished(AwaitIterator):
    """What an `__aenter__` or `__aexit__` returns if it has done all its work already.

    Its `await` never yields, so no cancellation can come between that work and the block.
    """

    cdef object value

    def __await__(self):
        return self


cdef PySendResult give_value(PyObject* iterator, PyObject* _, PyObject** out) except PYGEN_ERROR:
    return hand_over((<Finished>iterator).value, out, PYGEN_RETURN)


install_send(Finished, <sendfunc>give_value)
cdef Finished FINISHED_WITH_NONE = Finished()


cdef object finished(value):
    if value is None:
        return FINISHED_WITH_NONE
    cdef Finished awaitable = Finished.__new__(Finished)
    awaitable.value = value
    return awaitable

"""What `loop.create_future()` gives: a result that someone else will set.

asyncio calls this a Future. Here it is a `Promise`, since a `Future` is the thing that is polled.
Three kinds of listener can wait on one: a callback, which is queued with its context; a task of
the same loop, which is unblocked; and a waker, which is how other threads wait.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.version cimport PY_VERSION_HEX

from wakeloop.ffi.capi cimport (
    METH_NOARGS,
    PYGEN_ERROR,
    PYGEN_NEXT,
    PYGEN_RETURN,
    PyCFunction,
    PyObject_GenericGetDict,
    PySendResult,
    install_dict,
    install_method,
    install_send,
    sendfunc,
    set_error,
    steal,
)
from wakeloop.ffi.lazy_context cimport capture_context, made
from wakeloop.ffi.csrc cimport wl_waker_wake_by_ref
from wakeloop.core.future cimport install_throw
from wakeloop.aio.handle cimport queue_callback
from wakeloop.runtime.runtime cimport Runtime

import asyncio
from asyncio import CancelledError, InvalidStateError
from types import GenericAlias

from wakeloop.aio.private import caller_stack, future_repr, task_behind


cdef extern from *:
    "#define wl_attributes_slot(promise) (&(promise)->attributes)"
    PyObject** attributes_slot "wl_attributes_slot" (Promise promise)


cdef object StockFuture = asyncio.Future
cdef str NO_STOP_ITERATION = (
    "StopIteration interacts badly with generators and cannot be raised into a Future"
)


@cython.final
cdef class Failure:
    pass


cdef Failure raised(error):
    cdef Failure failure = Failure.__new__(Failure)
    if isinstance(error, StopIteration):
        cause = error
        error = RuntimeError(NO_STOP_ITERATION)
        error.__cause__ = error.__context__ = cause
    failure.error = error
    failure.traceback = error.__traceback__
    return failure


cdef Failure cancellation(error, message):
    """`error` is the CancelledError that ended a task, or None."""
    cdef Failure failure = Failure.__new__(Failure)
    failure.error = error
    failure.cancel_message = message
    return failure


@cython.final
cdef class Ticket:
    """A waker among the listeners."""


@cython.final
cdef class Listeners(list):
    cdef Py_ssize_t withdrawn


cdef Runtime runtime_of(loop):
    if loop is None:
        loop = asyncio.get_event_loop()
    if not isinstance(loop, Runtime):
        raise TypeError(f"{loop!r} is not a wakeloop loop: make one with wakeloop.new_event_loop()")
    return loop


@cython.trashcan(True)
cdef class Promise:
    """It behaves as an `asyncio.Future`, and passes for one in `isinstance`."""

    _source_traceback = None

    def __cinit__(self):
        # The interpreter makes the dictionary when it finds NULL here, where Cython put None.
        Py_DECREF(self.attributes)
        attributes_slot(self)[0] = NULL

    def __init__(self, *, loop=None):
        self.bind(runtime_of(loop))

    cdef int bind(self, Runtime runtime) except -1:
        with cython.critical_section(self):
            if self.runtime is not None:
                raise RuntimeError(f"{self!r} is already initialized")
            self.runtime = runtime
        if runtime.debug:
            self._source_traceback = caller_stack()
        return 0

    cdef int check_bound(self) except -1:
        if self.runtime is None:
            raise RuntimeError(
                f"this {type(self).__name__} object is not initialized: make tasks with "
                "wakeloop.spawn(), and futures with loop.create_future()"
            )
        return 0

    def __del__(self):
        if self.unretrieved:
            self.unretrieved = False
            self.report({
                "message": f"{self.__class__.__name__} exception was never retrieved",
                "exception": (<Failure>self.outcome).error,
                "future": self,
            })
        elif self.log_destroy_pending and self.state == UNSETTLED and self.runtime is not None:
            self.report({"message": "Task was destroyed but it is pending!", "task": self})

    cdef int report(self, dict details) except -1:
        if self._source_traceback:
            details["source_traceback"] = self._source_traceback
        self.runtime.get_loop().call_exception_handler(details)
        return 0

    # Settling it.

    cdef bint settle(self, PromiseState state, outcome) except -1:
        """Store the outcome and tell the listeners, in order. False if it had one already."""
        with cython.critical_section(self):
            if self.state != UNSETTLED:
                return False
            _freed_after_the_lock, self.outcome = self.outcome, outcome
            self.state = state
            self.unretrieved = state == RAISED
            listener, context = self.listener, self.listener_context
            self.listener = self.listener_context = None
        if type(listener) is Listeners:
            for listener, context in <list>listener:
                self.notify(listener, context)
        elif listener is not None:
            self.notify(listener, context)
        return True

    cdef int notify(self, listener, context) except -1:
        cdef PyObject* argument = <PyObject*>self
        if context is not None:
            if self.runtime.debug:
                self.runtime.check_thread()
            queue_callback(self.runtime, listener, &argument, 1, context)
        elif isinstance(listener, Promise):
            (<Promise>listener).unblock()
        elif (<Ticket>listener).waker is not None:
            wl_waker_wake_by_ref(&(<Ticket>listener).waker.raw)
        return 0

    cdef int unblock(self) except -1:
        """For a task: the future that it awaits is done."""
        return 0

    def set_result(self, result, /):
        self.check_bound()
        if not self.settle(SUCCEEDED, result):
            raise InvalidStateError("invalid state")

    def set_exception(self, exception, /):
        self.check_bound()
        if self.state == UNSETTLED:
            if isinstance(exception, type) and issubclass(exception, BaseException):
                exception = exception()
            if not isinstance(exception, BaseException):
                raise TypeError("invalid exception object")
            if PY_VERSION_HEX < 0x030C0000 and type(exception) is StopIteration:
                raise TypeError(NO_STOP_ITERATION)
            if self.settle(RAISED, raised(exception)):
                return
        raise InvalidStateError("invalid state")

    def cancel(self, msg=None):
        self.check_bound()
        self.unretrieved = False
        return self.state == UNSETTLED and self.settle(CANCELLED, cancellation(None, msg))

    # Listening to it.

    cdef bint listen(self, listener, context) except -1:
        """Add a listener, unless it is settled. Only a callback has a context."""
        with cython.critical_section(self):
            if self.state == UNSETTLED and self.listener is None and listener is not None:
                self.listener, self.listener_context = listener, context
                return True
        # Made outside the lock, because a collection could start here and settle this promise.
        pair, first, many = (listener, context), [None, None], Listeners()
        with cython.critical_section(self):
            if self.state != UNSETTLED:
                return False
            if type(self.listener) is not Listeners:
                if self.listener is not None:
                    first[0], first[1] = self.listener, self.listener_context
                    (<list>many).append(first)
                self.listener, self.listener_context = many, None
            (<list>self.listener).append(pair)
        return True

    cdef list listeners(self):
        with cython.critical_section(self):
            listener, context = self.listener, self.listener_context
        if type(listener) is Listeners:
            return list(listener)
        return [] if listener is None else [(listener, context)]

    cdef Py_ssize_t unlisten(self, list unwanted) except -1:
        """Remove these very objects, and return how many entries went."""
        cdef set addresses = {<size_t><void*>listener for listener in unwanted}
        cdef list many
        cdef Py_ssize_t index, kept = 0, removed
        with cython.critical_section(self):
            if type(self.listener) is not Listeners:
                if self.listener is None or <size_t><void*>self.listener not in addresses:
                    return 0
                _kept_alive = self.listener_context
                self.listener = self.listener_context = None
                return 1
            # Swapping frees nothing, and so runs no finalizer, until the list is in order again.
            many = <list>self.listener
            for index in range(len(many)):
                listener = many[index][0]
                if <size_t><void*>listener not in addresses:
                    many[kept], many[index] = many[index], many[kept]
                    kept += 1
            removed = len(many) - kept
            del many[kept:]
        return removed

    cdef int withdraw(self, Ticket ticket) except -1:
        """Take a waker back. Tickets are swept out in bulk, or many waiters would be quadratic."""
        cdef Listeners many
        cdef Py_ssize_t kept = 0
        with cython.critical_section(self):
            if self.state != UNSETTLED:
                return 0
            _freed_after_the_lock, ticket.waker = ticket.waker, None
            if self.listener is ticket:
                self.listener = None
            elif type(self.listener) is Listeners:
                many = self.listener
                many.withdrawn += 1
                if many.withdrawn * 2 > len(many):
                    for pair in <list>many:
                        if type(pair[0]) is not Ticket or (<Ticket>pair[0]).waker is not None:
                            many[kept] = pair
                            kept += 1
                    del many[kept:]
                    many.withdrawn = 0
        return 0

    def add_done_callback(self, fn, /, *, context=None):
        self.check_bound()
        if context is None:
            context = capture_context()
        if not self.listen(fn, context):
            self.notify(fn, context)

    def remove_done_callback(self, fn, /):
        self.check_bound()
        # Comparing can run any code, so it is done on a copy.
        return self.unlisten([
            listener
            for listener, context in self.listeners()
            if context is not None and (listener is fn or listener == fn)
        ])

    # Reading it.

    cdef object error(self):
        """What awaiting a settled promise raises, or None. The error then counts as retrieved."""
        cdef Failure failure
        if self.state == SUCCEEDED:
            return None
        if self.state == CANCELLED:
            return self.cancelled_error()
        self.unretrieved = False
        failure = <Failure>self.outcome
        return BaseException.with_traceback(failure.error, failure.traceback)

    cdef object cancelled_error(self):
        # A task's own error, with its traceback, goes only to the first who asks.
        if self.state == CANCELLED:
            with cython.critical_section(self):
                error, (<Failure>self.outcome).error = (<Failure>self.outcome).error, None
            if error is not None:
                return error
        message = self._cancel_message
        return CancelledError() if message is None else CancelledError(message)

    def result(self):
        """Return the result, or raise the exception. The function `result` is its body."""

    def exception(self):
        with cython.critical_section(self):
            if self.state == SUCCEEDED:
                return None
            if self.state == UNSETTLED:
                raise InvalidStateError("Exception is not set.")
        if self.state == CANCELLED:
            raise self.cancelled_error()
        self.unretrieved = False
        return (<Failure>self.outcome).error

    def done(self):
        return self.state != UNSETTLED

    def cancelled(self):
        return self.state == CANCELLED

    def get_loop(self):
        self.check_bound()
        return self.runtime.get_loop()

    cdef object iterator(self):
        self.check_bound()
        cdef PromiseIterator iterator = PromiseIterator.__new__(PromiseIterator)
        iterator.promise = self
        return iterator

    def __await__(self):
        return self.iterator()

    def __iter__(self):
        return self.iterator()

    def __repr__(self):
        if self.runtime is None:
            return f"<{type(self).__name__} uninitialized>"
        return future_repr(self)

    @classmethod
    def __class_getitem__(cls, item, /):
        return GenericAlias(cls, item)

    # What asyncio and its libraries expect beyond the public methods.

    @property
    def __class__(self):
        return StockFuture if type(self) is Promise else type(self)

    @property
    def __dict__(self):
        return PyObject_GenericGetDict(self, NULL)

    @property
    def _asyncio_future_blocking(self):
        return <bint>self.blocking

    @_asyncio_future_blocking.setter
    def _asyncio_future_blocking(self, bint blocking):
        self.blocking = blocking

    @property
    def _log_traceback(self):
        return <bint>self.unretrieved

    @_log_traceback.setter
    def _log_traceback(self, bint wanted):
        if wanted:
            raise ValueError("_log_traceback can only be set to False")
        self.unretrieved = False

    @property
    def _state(self):
        return ("PENDING", "FINISHED", "FINISHED", "CANCELLED")[self.state]

    @property
    def _loop(self):
        return None if self.runtime is None else self.runtime.get_loop()

    @property
    def _result(self):
        with cython.critical_section(self):
            return self.outcome if self.state == SUCCEEDED else None

    @property
    def _exception(self):
        with cython.critical_section(self):
            return (<Failure>self.outcome).error if self.state == RAISED else None

    @property
    def _cancel_message(self):
        with cython.critical_section(self):
            if self.state == CANCELLED:
                return (<Failure>self.outcome).cancel_message
            return self.outcome if self.state == UNSETTLED else None

    @_cancel_message.setter
    def _cancel_message(self, message):
        with cython.critical_section(self):
            if self.state == CANCELLED:
                (<Failure>self.outcome).cancel_message = message
            elif self.state == UNSETTLED:
                self.outcome = message

    @property
    def _callbacks(self):
        callbacks = [
            (listener._wakeup, listener.get_context())
            if context is None and isinstance(listener, Promise)
            else (listener, made(context))
            for listener, context in self.listeners()
            if type(listener) is not Ticket
        ]
        # asyncio's repr reads this twice, and a worker's task may finish between the two.
        return callbacks if callbacks or self.runtime is not None and self.runtime.on_worker else None

    @property
    def _asyncio_awaited_by(self):
        """For 3.14's call graphs. asyncio records this only on its own futures, so work it out."""
        tasks = {
            listener if isinstance(listener, Promise) else task_behind(listener)
            for listener, _ in self.listeners()
        }
        return frozenset(tasks - {None}) or None

    def _make_cancelled_error(self):
        return self.cancelled_error()


cdef PyObject* result(Promise promise, PyObject* unused) except NULL:
    # A `raise` would add a frame to the error's traceback, and replace its `__context__`.
    with cython.critical_section(promise):
        if promise.state == SUCCEEDED:
            Py_INCREF(promise.outcome)
            return <PyObject*>promise.outcome
        if promise.state == UNSETTLED:
            raise InvalidStateError("Result is not set.")
    set_error(promise.error())
    return NULL


install_method(Promise, Promise.result, <PyCFunction>result, METH_NOARGS)


cdef int allow_attributes(cls) except -1:
    """Libraries set attributes of their own on futures and tasks."""
    cdef Promise sample = Promise.__new__(Promise)
    install_dict(cls, <char*>attributes_slot(sample) - <char*><PyObject*>sample)
    return 0


allow_attributes(Promise)


@cython.final
@cython.freelist(64)
cdef class PromiseIterator:
    """One `await` of a promise."""

    cdef Promise promise

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        cdef PyObject* out = NULL
        if resume(<PyObject*>self, NULL, &out) == PYGEN_NEXT:
            return steal(out)
        raise StopIteration(steal(out))

    def throw(self, kind, value=None, traceback=None, /):
        """Raise the error. `install_throw` gives this its body."""

    def close(self):
        pass


cdef PySendResult resume(PyObject* iterator, PyObject* value, PyObject** out) except PYGEN_ERROR:
    cdef Promise promise = (<PromiseIterator>iterator).promise
    out[0] = NULL
    with cython.critical_section(promise):
        if promise.state == SUCCEEDED:
            Py_INCREF(promise.outcome)
            out[0] = <PyObject*>promise.outcome
            return PYGEN_RETURN
        if promise.state == UNSETTLED:
            if promise.blocking:
                raise RuntimeError("await wasn't used with future")
            promise.blocking = True
            Py_INCREF(promise)
            out[0] = <PyObject*>promise
            return PYGEN_NEXT
    set_error(promise.error())
    return PYGEN_ERROR


install_send(PromiseIterator, <sendfunc>resume)
install_throw(PromiseIterator)

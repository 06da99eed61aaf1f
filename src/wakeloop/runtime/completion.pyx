"""An outcome that is set once, and those who wait for it. Tasks and asyncio's futures are these.

There are four kinds of waiter: a `Listener`, which works on any thread; a task of the same loop,
which is unblocked; a callback, which is queued with its context; and a hook, called at once.
"""

cimport cython
from cpython.object cimport Py_EQ, PyObject, PyObject_RichCompareBool
from cpython.ref cimport Py_INCREF

from wakeloop.core.asyncio_bridge cimport cancelled_error
from wakeloop.core.thread_state cimport call_and_report, report_unraisable
from wakeloop.ffi.capi cimport METH_NOARGS, PyCFunction, install_method, set_error
from wakeloop.ffi.csrc cimport wl_waker_wake_by_ref
from wakeloop.ffi.lazy_context cimport capture_context

from wakeloop.core.errors import InvalidStateError

NO_STOP_ITERATION = (
    "StopIteration interacts badly with generators and cannot be raised into a Future"
)


@cython.final
@cython.trashcan(True)
cdef class Failure:
    """An error or a cancellation, in place of a value."""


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


cdef class Listener:
    """A waiter that is told at once, on the thread that sets the outcome."""

    cdef int hear_end(self, ended) except -1:
        raise NotImplementedError


@cython.final
cdef class JoinWaker(Listener):
    """A waker among the waiters."""

    cdef int hear_end(self, ended) except -1:
        if self.waker is not None:
            wl_waker_wake_by_ref(&self.waker.raw)
        return 0


@cython.final
cdef class Waiters(list):
    cdef Py_ssize_t withdrawn


cdef class Completion:
    cdef int check_bound(self) except -1:
        if self.runtime is None:
            raise RuntimeError(
                f"this {type(self).__name__} object is not initialized: make tasks with "
                "wakeloop.spawn(), and futures with loop.create_future()"
            )
        return 0

    def __del__(self):
        if self.is_forgotten():
            try:
                self.report_forgotten()
            except BaseException as error:
                report_unraisable(error, self)

    cdef bint is_forgotten(self) noexcept:
        return self._is_unretrieved and self.state == RAISED

    cdef int report_forgotten(self) except -1:
        self._is_unretrieved = False
        return self.report({
            "message": f"{self.__class__.__name__} exception was never retrieved",
            "exception": (<Failure>self.outcome).error,
            "future": self,
        })

    cdef int report(self, dict details) except -1:
        if self._source_traceback:
            details["source_traceback"] = self._source_traceback
        self.runtime.get_loop().call_exception_handler(details)
        return 0

    cdef bint complete(self, State state, outcome) except -1:
        """Store the outcome and tell the waiters, in order. False if there was an outcome."""
        with cython.critical_section(self):
            if self.state != UNFINISHED:
                return False
            _freed_after_the_lock, self.outcome = self.outcome, outcome
            self.state = state
            self._is_unretrieved = state == RAISED
            waiter, context = self.waiter, self.waiter_context
            self.waiter = self.waiter_context = None
        if type(waiter) is Waiters:
            for waiter, context in <list>waiter:
                self.notify(waiter, context)
        elif waiter is not None:
            self.notify(waiter, context)
        return True

    cdef int notify(self, waiter, context) except -1:
        if context is not None:
            if self.runtime.debug:
                self.runtime.check_thread()
            self.runtime.call_back(waiter, self, context)
        elif isinstance(waiter, Completion):
            (<Completion>waiter).unblock(self)
        elif isinstance(waiter, Listener):
            (<Listener>waiter).hear_end(self)
        else:  # A hook's error must not keep the other waiters from being told.
            call_and_report(waiter, (self,))
        return 0

    cdef int unblock(self, future) except -1:
        """For a task: if it still awaits `future`, that wait is over."""
        return 0

    # Waiters.

    cdef bint add_waiter(self, waiter, context) except -1:
        """Add a waiter, or return False if there is an outcome. Only a callback has a context."""
        with cython.critical_section(self):
            if self.state == UNFINISHED and self.waiter is None and waiter is not None:
                self.waiter, self.waiter_context = waiter, context
                return True
        while True:
            # Made outside the lock, since allocating may run a finalizer that changes the waiters.
            pair, first = (waiter, context), first_waiter(self)
            many = None
            if type(first[0]) is not Waiters:
                many = Waiters([] if first[0] is None else [first])
            with cython.critical_section(self):
                if self.state != UNFINISHED:
                    return False
                if self.waiter is first[0]:
                    if many is not None:
                        self.waiter, self.waiter_context = many, None
                    (<list>self.waiter).append(pair)
                    return True

    def _waiters(self):
        return self.waiters()

    cdef list waiters(self):
        """(waiter, context) for each, in a new list."""
        cdef tuple first = first_waiter(self)
        if type(first[0]) is Waiters:
            return (<list>first[0])[:]
        return [] if first[0] is None else [first]

    cdef Py_ssize_t remove_waiters(self, list unwanted) except -1:
        """Remove these very objects, which are in the waiters' order. Returns how many went."""
        cdef list many
        cdef Py_ssize_t index, kept = 0, removed = 0
        with cython.critical_section(self):
            if type(self.waiter) is not Waiters:
                if self.waiter is not unwanted[0]:
                    return 0
                _freed_after_the_lock = self.waiter_context
                self.waiter = self.waiter_context = None
                return 1
            # Swapping frees nothing, and so runs no finalizer, until the list is in order again.
            many = <list>self.waiter
            for index in range(len(many)):
                if removed < len(unwanted) and (<tuple>many[index])[0] is unwanted[removed]:
                    removed += 1
                    continue
                if removed:
                    many[kept], many[index] = many[index], many[kept]
                kept += 1
            del many[kept:]
        return removed

    cdef int withdraw(self, JoinWaker join_waker) except -1:
        """Take a waker back. These are swept out in bulk, or many waiters would be quadratic."""
        cdef Waiters many
        cdef Py_ssize_t kept = 0
        with cython.critical_section(self):
            if self.state != UNFINISHED:
                return 0
            _freed_after_the_lock, join_waker.waker = join_waker.waker, None
            join_waker._passes_cancel = False
            if self.waiter is join_waker:
                self.waiter = None
            elif type(self.waiter) is Waiters:
                many = self.waiter
                many.withdrawn += 1
                if many.withdrawn * 2 > len(many):
                    for pair in <list>many:
                        if type(pair[0]) is not JoinWaker or (<JoinWaker>pair[0]).waker is not None:
                            many[kept] = pair
                            kept += 1
                    del many[kept:]
                    many.withdrawn = 0
        return 0

    def add_done_callback(self, fn, /, *, context=None):
        self.add_callback(fn, context)

    cdef int add_callback(self, callback, context) except -1:
        self.check_bound()
        if context is None:
            context = capture_context()
        return 0 if self.add_waiter(callback, context) else self.notify(callback, context)

    def remove_done_callback(self, fn, /):
        self.check_bound()
        # `==` can run code that changes the waiters, so compare against a copy.
        cdef list unwanted = []
        for pair in self.waiters():
            waiter = (<tuple>pair)[0]
            if (<tuple>pair)[1] is not None and PyObject_RichCompareBool(waiter, fn, Py_EQ):
                unwanted.append(waiter)
        return self.remove_waiters(unwanted) if unwanted else 0

    # Reading the outcome.

    cdef object error(self):
        """What an `await` of the outcome raises, or None. The error counts as retrieved."""
        cdef Failure failure
        if self.state == SUCCEEDED:
            return None
        if self.state == CANCELLED:
            return self.make_cancelled_error()
        self._is_unretrieved = False
        failure = <Failure>self.outcome
        return BaseException.with_traceback(failure.error, failure.traceback)

    def _make_cancelled_error(self):
        return self.make_cancelled_error()

    cdef object make_cancelled_error(self):
        # A task's own error, with its traceback, goes only to the first who asks.
        if self.state == CANCELLED:
            with cython.critical_section(self):
                error, (<Failure>self.outcome).error = (<Failure>self.outcome).error, None
            if error is not None:
                return error
        return cancelled_error(self.cancel_message())

    def result(self):
        """Return the result, or raise the exception. The function `result` is its body."""

    def exception(self):
        with cython.critical_section(self):
            if self.state == SUCCEEDED:
                return None
            if self.state == UNFINISHED:
                raise InvalidStateError("Exception is not set.")
        if self.state == CANCELLED:
            raise self.make_cancelled_error()
        self._is_unretrieved = False
        return (<Failure>self.outcome).error

    def _peek(self):
        """The result and the exception, which may be None. Neither counts as retrieved."""
        with cython.critical_section(self):
            error = (<Failure>self.outcome).error if self.state == RAISED else None
            return self.outcome if self.state == SUCCEEDED else None, error

    def done(self):
        return self.state != UNFINISHED

    def cancelled(self):
        return self.state == CANCELLED

    @property
    def _is_bound(self):
        return self.runtime is not None

    def get_loop(self):
        self.check_bound()
        return self.runtime.get_loop()

    cdef object cancel_message(self):
        with cython.critical_section(self):
            if self.state == CANCELLED:
                return (<Failure>self.outcome).cancel_message
            return self.outcome if self.state == UNFINISHED else None

    @property
    def _cancel_message(self):
        return self.cancel_message()

    @_cancel_message.setter
    def _cancel_message(self, message):
        with cython.critical_section(self):
            if self.state == CANCELLED:
                (<Failure>self.outcome).cancel_message = message
            elif self.state == UNFINISHED:
                self.outcome = message


cdef tuple first_waiter(Completion completion):
    with cython.critical_section(completion):
        waiter, context = completion.waiter, completion.waiter_context
    return waiter, context


cdef PyObject* result(Completion completion, PyObject* unused) except NULL:
    # A `raise` would add a frame to the error's traceback, and replace its `__context__`.
    with cython.critical_section(completion):
        if completion.state == SUCCEEDED:
            Py_INCREF(completion.outcome)
            return <PyObject*>completion.outcome
        if completion.state == UNFINISHED:
            raise InvalidStateError("Result is not set.")
    set_error(completion.error())
    return NULL


install_method(Completion, Completion.result, <PyCFunction>result, METH_NOARGS)

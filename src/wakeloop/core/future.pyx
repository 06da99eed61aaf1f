"""`Future`, and the awaiter that carries one up a chain of coroutines to whoever drives it.

`await future` yields an `Awaiter`. Our drivers poll it with their own waker, and resume the
coroutine only when it has an outcome. A stock task takes it for an asyncio future; there the
awaiter polls itself, each time it is resumed.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF, _Py_REFCNT
from cpython.version cimport PY_VERSION_HEX

from wakeloop.ffi.capi cimport (
    FREE_THREADED,
    METH_FASTCALL,
    PYGEN_ERROR,
    PYGEN_NEXT,
    PYGEN_RETURN,
    Py_EnterRecursiveCall,
    Py_LeaveRecursiveCall,
    PyCFunction,
    PySendResult,
    install_method,
    install_send,
    restore_error,
    sendfunc,
    set_error,
    steal,
    take_error,
)
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.core.poll cimport RawPending, from_poll, to_poll
from wakeloop.core.asyncio_bridge cimport AsyncioBridge
from wakeloop.core.waker cimport Context, context_for, is_hand_made

import warnings
from asyncio import get_running_loop
from types import GenericAlias


cdef extern from *:
    """
    static _Thread_local wl_budget wl_thread_budget;
    static _Thread_local void *wl_due_awaiter;
    """
    Budget wl_thread_budget
    void* due_awaiter "wl_due_awaiter"


cdef Budget* thread_budget() noexcept nogil:
    return &wl_thread_budget


class LostWakeError(RuntimeError):
    """A future answered PENDING, and no waker is left that could have it polled again."""


cdef class Future:
    """A value that may not exist yet. Subclass it and write `poll`.

    It is lazy: nothing polls it until it is awaited or spawned.
    """

    @classmethod
    def __class_getitem__(cls, item):
        return GenericAlias(cls, item)

    def poll(self, cx):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        raise NotImplementedError(f"{type(self).__qualname__} must define poll(self, cx)")

    def close(self):
        """Called once if whoever was polling gives up before `Ready`. This one does nothing."""

    def __await__(self):
        return awaiter_for(self)

    def __getstate__(self):
        # Left to itself, `copy` would refuse a subclass of any class that is written in C.
        if isinstance(self, BuiltinFuture):
            raise TypeError(f"{self!r} cannot be copied or pickled: make a new one")
        return object.__getstate__(self)

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        """Poll, as C code does it: returns the value, or RawPending."""
        return from_poll(self.poll(context_for(waker) if cx is None else cx), self)

    cdef object raw_poll_now(self):
        """The value if it can be had without a waker, or RawPending. It saves `await` a yield."""
        return RawPending

    cdef int raw_close(self) except -1:
        self.close()
        return 0

    cdef object cancels_through(self):
        """The task that this future stands for, to be cancelled in place of its waiter, or None."""
        return None

    cdef str culprit(self):
        """What to name when its wake is lost."""
        return type(self).__qualname__


cdef class BuiltinFuture(Future):
    """A future written in Cython. A subclass has `step`, and may have `do_poll_now` and `release`.

    They run in the future's critical section, one at a time, and never after it has finished.
    """

    def poll(self, Context cx not None):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        return poll_for_python(self, cx)

    def close(self):
        """Give up on this future, and let go of what it holds."""
        self.raw_close()

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        with cython.critical_section(self):
            if self.finished or self.polling:
                refuse_poll(self)
            self.polling = True
            try:
                outcome = self.do_poll(waker, cx)
                if outcome is not RawPending:
                    self.finished = True
            finally:
                end_poll(self)
        return outcome

    cdef object raw_poll_now(self):
        with cython.critical_section(self):
            if self.finished or self.polling:
                return RawPending
            self.polling = True
            try:
                outcome = self.do_poll_now()
                if outcome is not RawPending:
                    self.finished = True
            finally:
                end_poll(self)
        return outcome

    cdef int raw_close(self) except -1:
        with cython.critical_section(self):
            self.closed_while_polling = self.polling
            if not self.finished and not self.polling:
                self.finished = True
                self.do_close()
        return 0

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        raise NotImplementedError(f"{type(self).__qualname__} must define poll(self, cx)")

    cdef object do_poll_now(self):
        return RawPending

    cdef int do_close(self) except -1:
        return 0


cdef object poll_for_python(Future future, Context cx):
    cdef Budget* budget = thread_budget()
    cdef bint enforced = budget.enforced
    # Whoever polls with a waker of their own would never let the task yield and refill.
    budget.enforced = enforced and not is_hand_made(&cx.waker.raw)
    try:
        return to_poll(future.raw_poll(&cx.waker.raw, cx))
    finally:
        budget.enforced = enforced


cdef inline int end_poll(BuiltinFuture future) except -1:
    future.polling = False
    return future.raw_close() if future.closed_while_polling else 0


cdef int refuse_poll(BuiltinFuture future) except -1:
    if future.finished:
        raise RuntimeError(
            f"{future!r} was polled after it had finished or been closed: "
            "a future is good for one await, so make a new one"
        )
    raise RuntimeError(f"{future!r} was polled during its own poll: await it in one place")


# Entering a `try` with an `except` costs as much as a whole poll. Called through these types, a
# function returns NULL when it raises.
ctypedef PyObject* (*AdvanceOrNull)(Future, const wl_waker*, Context) noexcept
ctypedef PyObject* (*TryNowOrNull)(Future) noexcept


cdef object raw_poll(Future future, const wl_waker* waker, Context cx):
    return future.raw_poll(waker, cx)


cdef object raw_poll_now(Future future):
    return future.raw_poll_now()


@cython.final
@cython.freelist(64)
cdef class Awaiter:
    """One `await` of a `Future`. It holds the outcome from the poll until the coroutine resumes."""

    cdef bint poll(self, const wl_waker* waker, Context cx) except -1:
        """Poll the future, and say whether the coroutine can now be resumed."""
        if self.stage != WAITING:
            return True
        cdef PyObject* answer = (<AdvanceOrNull>raw_poll)(self.future, waker, cx)
        if not answer:
            self.fail(take_error())
            return True
        outcome = steal(answer)
        if outcome is RawPending:
            return False
        with cython.critical_section(self):
            self.outcome = outcome
            self.stage = READY
        set_due(self)
        return True

    cdef int fail(self, error) except -1:
        """Give up on the future, and have the `await` raise `error`."""
        if isinstance(error, StopIteration):
            cause = error
            error = RuntimeError(f"{type(self.future).__qualname__}.poll() raised StopIteration")
            error.__cause__ = cause
        cdef bint unfinished
        with cython.critical_section(self):
            unfinished = self.stage == FRESH or self.stage == WAITING
            self.outcome = error
            self.stage = FAILED
        if unfinished:
            try:
                close_nested(self.future)
            except BaseException as failure:
                if failure is not error:
                    failure.__context__ = error
                with cython.critical_section(self):
                    self.outcome = failure
        set_due(self)
        return 0

    cdef int report_lost_wake(self) except -1:
        return self.fail(
            LostWakeError(
                f"{self.future.culprit()} returned PENDING, and no waker is left to wake its "
                "task: poll() must keep cx.waker, and something must wake it before dropping it. "
                "To wait for ever on purpose, await wakeloop.pending()."
            )
        )

    cdef PySendResult resume(self, PyObject** out) except PYGEN_ERROR:
        cdef Budget* budget
        cdef PyObject* answer
        if self.stage == FRESH:
            budget = thread_budget()
            self.stage = WAITING
            if budget.left > 0 and not budget.no_shortcuts:
                answer = (<TryNowOrNull>raw_poll_now)(self.future)
                outcome = steal(answer) if answer else take_error()
                if outcome is not RawPending:
                    budget.left -= 1
                    if answer:
                        self.stage = SPENT
                        keep_as_spare(self)
                        return hand_over(outcome, out, PYGEN_RETURN)
                    self.fail(outcome)
        elif self.stage == WAITING:
            self.poll_for_stock_task()
        elif self.stage == SPENT:
            raise RuntimeError("this await is already over: a future is good for only one")

        clear_due(self)
        if self.stage == WAITING:
            self._asyncio_future_blocking = True
            return hand_over(self, out, PYGEN_NEXT)
        outcome, self.outcome = self.outcome, None
        cdef bint failed = self.stage == FAILED
        self.stage = SPENT
        if failed:
            set_error(outcome)
            return PYGEN_ERROR
        if self.bridge is None:
            keep_as_spare(self)
        return hand_over(outcome, out, PYGEN_RETURN)

    cdef int poll_for_stock_task(self) except -1:
        cdef AsyncioBridge bridge = self.bridge
        if bridge is None:
            future = self.future
            raise RuntimeError(
                f"a coroutine was resumed while it waits on {future!r}, which nobody has "
                "polled: drive it with wakeloop.run(), asyncio or wakeloop.into_future()"
            )
        cdef Budget* budget = thread_budget()
        cdef Context cx = Context(bridge.begin_poll())
        cdef bint enforced = budget.enforced
        if not enforced:
            budget.left = FULL_BUDGET
        budget.enforced = True
        cdef bint ready = self.poll(&cx.waker.raw, cx)
        budget.enforced = enforced
        if not ready:
            cx = None
            if bridge.wake_is_lost():
                self.report_lost_wake()
        return 0

    def __repr__(self):
        future = self.future  # Held, since the await may end during its repr.
        return f"<await of {future!r}>"

    @property
    def __name__(self):
        # As a task's coroutine, it is shown by this.
        return "Future" if self.future is None else type(self.future).__qualname__

    # What a coroutine needs of the iterator that it awaits.

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        cdef PyObject* out = NULL
        if send_to_awaiter(<PyObject*>self, NULL, &out) == PYGEN_NEXT:
            return steal(out)
        raise StopIteration(steal(out))

    def throw(self, kind, value=None, traceback=None, /):
        """Close, and raise the error. `install_throw` gives this its body."""

    def close(self):
        clear_due(self)
        with cython.critical_section(self):
            unfinished = self.stage == FRESH or self.stage == WAITING
            self.stage = SPENT
            self.outcome = None
        if unfinished:
            close_nested(self.future)

    # What a stock task needs of the future that it waits on.

    def get_loop(self):
        return get_running_loop()

    def add_done_callback(self, callback, *, context=None):
        with cython.critical_section(self):
            if self.bridge is None:
                self.bridge = AsyncioBridge(get_running_loop())
            self.bridge.park(callback, self, context)

    def result(self):
        set_due(self)  # A stock task asks just before it resumes.

    def done(self):
        return self.stage != WAITING

    def cancelled(self):
        return False

    def cancel(self, msg=None):
        task = self.future.cancels_through()
        if task is not None and task.cancel(msg):
            return True
        # Refusing makes the stock task throw CancelledError in, once it is woken.
        if self.bridge is not None:
            self.bridge.wake()
        return False


cdef inline PySendResult hand_over(value, PyObject** out, PySendResult status) noexcept:
    Py_INCREF(value)
    out[0] = <PyObject*>value
    return status


cdef int close_nested(Future future) except -1:
    Py_EnterRecursiveCall(" while closing nested futures")
    try:
        return future.raw_close()
    finally:
        Py_LeaveRecursiveCall()


cdef PySendResult send_to_awaiter(
    PyObject* awaiter, PyObject* value, PyObject** out
) except PYGEN_ERROR:
    out[0] = NULL
    with cython.critical_section(<Awaiter>awaiter):
        return (<Awaiter>awaiter).resume(out)


install_send(Awaiter, <sendfunc>send_to_awaiter)
install_throw(Awaiter)


# `anext(iterator, default)` calls `__await__` anew each time it is resumed. So this thread holds
# the awaiter that it is about to resume, to give again, or the outcome in it would be lost.

cdef inline void set_due(Awaiter awaiter) noexcept:
    global due_awaiter
    cdef void* stale = due_awaiter
    Py_INCREF(awaiter)
    due_awaiter = <void*>awaiter
    Py_XDECREF(<PyObject*>stale)


cdef inline void clear_due(Awaiter awaiter) noexcept:
    global due_awaiter
    if due_awaiter == <void*>awaiter:
        due_awaiter = NULL
        Py_XDECREF(<PyObject*>awaiter)


# A spent awaiter is as good as new, once its coroutine has let go of it.
cdef Awaiter spare_awaiter = None


cdef inline void keep_as_spare(Awaiter awaiter) noexcept:
    global spare_awaiter
    if not FREE_THREADED:
        spare_awaiter = awaiter
        awaiter.future = None


cdef Awaiter awaiter_for(Future future):
    global spare_awaiter
    cdef Awaiter awaiter
    if due_awaiter and (<Awaiter>due_awaiter).future is future:
        return <Awaiter>due_awaiter
    if FREE_THREADED or spare_awaiter is None or _Py_REFCNT(<PyObject*>spare_awaiter) > 1:
        awaiter = Awaiter.__new__(Awaiter)
    else:
        awaiter, spare_awaiter = spare_awaiter, None
        awaiter.stage = FRESH
    awaiter.future = future
    return awaiter


cdef int install_throw(cls) except -1:
    """Give an iterator the `throw` of a generator that does not catch the error.

    A `raise` in Cython would add a frame to the error's traceback, and replace its `__context__`.
    """
    return install_method(cls, cls.throw, <PyCFunction>throw, METH_FASTCALL)


cdef PyObject* throw(iterator, PyObject** args, Py_ssize_t count) except NULL:
    if not 1 <= count <= 3:
        raise TypeError(f"throw expected 1 to 3 arguments, got {count}")
    if count > 1 and PY_VERSION_HEX >= 0x030C0000:
        warnings.warn("throw() with three arguments is deprecated", DeprecationWarning)
    error = exception_to_throw(
        <object>args[0],
        <object>args[1] if count > 1 else None,
        <object>args[2] if count > 2 else None,
    )
    if type(iterator) is Awaiter:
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

"""The awaiter, which carries a future up a chain of coroutines to whoever drives them.

`await future` yields an `Awaiter`. Our drivers poll it with their own waker, and resume the
coroutine only when it has an outcome. Its base class, in asyncio_bridge.pyx, lets asyncio's own
tasks wait on it too.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from wakeloop.core.asyncio_bridge cimport StockAwaiter, is_cancelled_error
from wakeloop.core.await_iterator cimport hand_over
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport ThreadState, this_thread
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport (
    PYGEN_ERROR,
    PYGEN_NEXT,
    PYGEN_RETURN,
    REUSES_OBJECTS,
    PyIter_Send,
    PySendResult,
    install_send,
    sendfunc,
    set_error,
    steal,
    take_error,
    throw_into,
)
from wakeloop.ffi.csrc cimport wl_waker
from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level
from wakeloop.ffi.recycle cimport keep_spare, take_spare

from wakeloop.core.errors import lost_wake


cdef class Pollable:
    """A `Future` as compiled code calls it. Each `raw_` method stands for the public one."""

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        """Returns the bare value, or RawPending."""
        raise NotImplementedError

    cdef object raw_poll_now(self):
        """The value if it can be had without a waker, or RawPending. It saves `await` a yield."""
        return RawPending

    cdef bint raw_begin_cancel(self, message) except -1:
        raise NotImplementedError

    cdef int raw_close(self) except -1:
        raise NotImplementedError

    cdef bint raw_put_back(self, value) except -1:
        raise NotImplementedError

    cdef object awaited_task(self):
        """The task to which a cancellation of this future goes straight on, or None."""
        return None

    cdef str culprit(self):
        """The name that a `LostWakeError` gives this future."""
        return type(self).__qualname__


cdef object already_awaited(Pollable future):
    return RuntimeError(
        f"{future!r} is being awaited already: to share its result, spawn() it and await its task"
    )


# Entering a `try` with an `except` costs as much as a whole poll. Called through these types, a
# function returns NULL when it raises.
ctypedef PyObject* (*PollOrNull)(Pollable, const wl_waker*, Context) noexcept
ctypedef PyObject* (*PollNowOrNull)(Pollable) noexcept


cdef object poll(Pollable future, const wl_waker* waker, Context cx):
    return future.raw_poll(waker, cx)


cdef object poll_now(Pollable future):
    return future.raw_poll_now()


cdef PyObject* try_poll(Pollable future, const wl_waker* waker, Context cx) noexcept:
    """A new reference to what `raw_poll` returns, or NULL with its error left for `take_error`."""
    return (<PollOrNull>poll)(future, waker, cx)


cdef object close_after(Pollable future, error):
    """Close a future that has failed with `error`. Returns what its `await` is to raise."""
    if isinstance(error, StopIteration):
        cause = error
        error = RuntimeError(f"{type(future).__qualname__}.poll() raised StopIteration")
        error.__cause__ = cause
    try:
        close_nested(future)
    except BaseException as failure:
        if failure is not error:
            failure.__context__ = error
        return failure
    return error


@cython.final
cdef class Awaiter(StockAwaiter):
    """One `await` of a `Future`. It holds the outcome from the poll until the coroutine resumes."""

    cdef bint poll(self, const wl_waker* waker, Context cx) except -1:
        """Poll the future, and say whether the coroutine can now be resumed."""
        if self.stage != WAITING:
            return True
        cdef PyObject* answer = try_poll(self.future, waker, cx)
        if not answer:
            self.fail(take_error())
            return True
        outcome = steal(answer)
        if outcome is RawPending:
            return False
        with cython.critical_section(self):
            self.outcome, self.stage, self.future.is_awaited = outcome, READY, False
        return True

    cdef bint begin_cancel(self, message) except -1:
        """Tell the future of a cancellation, and say whether to go on polling."""
        try:
            return self.stage == WAITING and self.future.raw_begin_cancel(message)
        except BaseException as error:
            self.fail(error)
            return True

    cdef int lose_wake(self) except -1:
        return self.fail(lost_wake(self.future.culprit()))

    cdef bint was_cancelled(self) except -1:
        return self.stage == FAILED and is_cancelled_error(self.outcome)

    cdef int fail(self, error) except -1:
        """Give up on the future, and have the `await` raise `error`."""
        with cython.critical_section(self):
            if self.stage != FRESH and self.stage != WAITING:
                return 0
            self.outcome, self.stage, self.future.is_awaited = error, FAILED, False
        error = close_after(self.future, error)
        with cython.critical_section(self):
            self.outcome = error
        return 0

    cdef PySendResult resume(self, PyObject** out) except PYGEN_ERROR:
        cdef ThreadState* thread = this_thread()
        cdef PyObject* answer
        if self.stage == FRESH:
            if self.future.is_awaited:
                self.stage = SPENT
                raise already_awaited(self.future)
            self.stage = WAITING
            if thread.budget.left > 0 and not thread.budget.skip_poll_now:
                answer = (<PollNowOrNull>poll_now)(self.future)
                outcome = steal(answer) if answer else take_error()
                thread.budget.left -= outcome is not RawPending
                if not answer:
                    self.fail(outcome)
                elif outcome is not RawPending:
                    self.outcome, self.stage = outcome, READY
            self.future.is_awaited = self.stage == WAITING
        elif self.stage == WAITING:
            self.poll_for_stock_task()
        elif self.stage == SPENT:
            raise RuntimeError("this await is already over: a future is good for only one")

        if thread.resuming_awaiter == <void*>self:
            set_resuming(thread, None)
        if self.stage == WAITING:
            self._asyncio_future_blocking = True
            return hand_over(self, out, PYGEN_NEXT)
        if self.bridge is not None and not self.was_cancelled():
            self.return_request()
        outcome, self.outcome = self.outcome, None
        cdef bint failed = self.stage == FAILED
        self.stage = SPENT
        if failed:
            set_error(outcome)
            return PYGEN_ERROR
        if self.bridge is None and REUSES_OBJECTS:
            self.future = None
            keep_spare(&spare_awaiter, self)
        return hand_over(outcome, out, PYGEN_RETURN)

    def __dealloc__(self):
        if self.stage == WAITING and self.future is not None:
            self.future.is_awaited = False

    def __repr__(self):
        future = self.future  # Held, since the await may end during its repr.
        return f"<await of {future!r}>"

    @property
    def __name__(self):
        # asyncio's repr of a task shows this name, when the task runs a bare future.
        return "Future" if self.future is None else type(self.future).__qualname__

    def __await__(self):
        return self

    def close(self):
        if this_thread().resuming_awaiter == <void*>self:
            set_resuming(this_thread(), None)
        with cython.critical_section(self):
            unfinished = self.stage == FRESH or self.stage == WAITING
            self.stage = SPENT
            self.outcome = None
        if unfinished:
            self.future.is_awaited = False
            close_nested(self.future)

    def result(self):
        set_resuming(this_thread(), self)  # A stock task calls this just before resuming.


cdef int close_nested(Pollable future) except -1:
    wl_enter_level(" while closing nested futures")
    try:
        return future.raw_close()
    finally:
        wl_leave_level()


# Called through this type, `resume` fails with no frame of ours added to the error's traceback.
ctypedef PySendResult (*ResumeOrError)(Awaiter, PyObject**) noexcept


cdef PySendResult send_to_awaiter(PyObject* awaiter, PyObject* value, PyObject** out) noexcept:
    out[0] = NULL
    with cython.critical_section(<Awaiter>awaiter):
        return (<ResumeOrError>Awaiter.resume)(<Awaiter>awaiter, out)


install_send(Awaiter, <sendfunc>send_to_awaiter)


cdef PySendResult resume_coroutine(ThreadState* thread, coroutine, error, PyObject** out) noexcept:
    """Resume a coroutine, throwing `error` into it unless that is None.

    If the coroutine waits on an `Awaiter`, the caller passes that to `set_resuming` first.
    """
    cdef PySendResult status
    # CPython does not guard a coroutine that was spawned twice against two threads.
    with cython.critical_section(coroutine):
        if error is None:
            status = PyIter_Send(coroutine, None, out)
        else:
            status = throw_into(coroutine, "throw", error, out)
    if thread.resuming_awaiter:
        set_resuming(thread, None)
    return status


# `anext(iterator, default)` calls `__await__` anew at each resume. A new awaiter would lose the old
# one's outcome, so the thread notes the awaiter being resumed, and `awaiter_for` returns that.
cdef void set_resuming(ThreadState* thread, Awaiter awaiter) noexcept:
    cdef void* stale = thread.resuming_awaiter
    thread.resuming_awaiter = NULL
    if awaiter is not None:
        Py_INCREF(awaiter)
        thread.resuming_awaiter = <void*>awaiter
    Py_XDECREF(<PyObject*>stale)


cdef PyObject* spare_awaiter = NULL


cdef Awaiter awaiter_for(Pollable future):
    cdef void* resuming = this_thread().resuming_awaiter
    if resuming and (<Awaiter>resuming).future is future:
        return <Awaiter>resuming
    cdef Awaiter awaiter = <Awaiter>take_spare(&spare_awaiter)
    if awaiter is None:
        awaiter = Awaiter.__new__(Awaiter)
    awaiter.future, awaiter.stage = future, FRESH
    return awaiter

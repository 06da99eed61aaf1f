"""A coroutine as a `Future`: the state machine that `async def` writes for you."""

cimport cython
from cpython.object cimport PyObject

from wakeloop.ffi.capi cimport (
    PYGEN_ERROR,
    PYGEN_RETURN,
    Py_EnterRecursiveCall,
    Py_LeaveRecursiveCall,
    PyCoro_CheckExact,
    PyIter_Send,
    PySendResult,
    steal,
    take_error,
    throw_into,
)
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_wake_by_ref
from wakeloop.core.future cimport Awaiter, Budget, Future, BuiltinFuture, awaiter_for, thread_budget
from wakeloop.runtime.runtime cimport Runtime, current_runtime
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context, Waker, adopt_waker

import asyncio
import enum

from wakeloop.core.errors import needs_the_loop, require_awaitable, wait_for
from wakeloop.ffi.frames import places_of


class CoroutineState(enum.Enum):
    """Where a coroutine's state machine is."""

    START = enum.auto()
    WAITING = enum.auto()
    DONE = enum.auto()


cdef object as_coroutine(awaitable, str caller):
    """Any awaitable, as something with `send`, `throw` and `close`."""
    if PyCoro_CheckExact(awaitable):
        return awaitable
    if isinstance(awaitable, Future):
        return awaiter_for(awaitable)
    require_awaitable(awaitable, caller)
    return awaitable if asyncio.iscoroutine(awaitable) else wait_for(awaitable)


@cython.final
@cython.trashcan(True)
cdef class CoroutineFuture(BuiltinFuture):
    """A coroutine that is run by polling. `into_future` makes one."""

    cdef object coroutine
    cdef object stopped_at  # An Awaiter, an asyncio future, or None.
    cdef Waker waker  # Whom to wake when that asyncio future is done.
    cdef bint started

    @property
    def state(self):
        """`START` before the first poll, `DONE` after the last, and `WAITING` between."""
        if self.finished:
            return CoroutineState.DONE
        return CoroutineState.WAITING if self.started else CoroutineState.START

    @property
    def waiting_on(self):
        """The future that the coroutine is stopped at, or None."""
        with cython.critical_section(self):
            stop = self.stopped_at
        return (<Awaiter>stop).future if type(stop) is Awaiter else stop

    def __repr__(self):
        name = getattr(self.coroutine, "__qualname__", None) or repr(self.coroutine)
        text = f"<coroutine {name} {self.state.name}"
        if self.waiting_on is not None:
            text += f" on {self.waiting_on!r}"
        if self.started and (places := places_of(self.coroutine)):
            frame, line = places[-1]
            text += f" at {frame.f_code.co_filename}:{line}"
        return text + ">"

    cdef str culprit(self):
        future = self.waiting_on
        return (<Future>future).culprit() if isinstance(future, Future) else repr(self)

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        Py_EnterRecursiveCall(" while polling nested futures")
        self.started = True
        try:
            return self.drive(waker, cx)
        finally:
            Py_LeaveRecursiveCall()

    cdef object drive(self, const wl_waker* waker, Context cx):
        cdef Budget* budget = thread_budget()
        cdef PyObject* out = NULL
        cdef PySendResult status
        while True:
            stop, error = self.stopped_at, None
            if type(stop) is Awaiter:
                if budget.enforced and budget.left <= 0:
                    wl_waker_wake_by_ref(waker)
                    return RawPending
                if not (<Awaiter>stop).poll(waker, cx):
                    return RawPending
                budget.left -= budget.enforced
            elif isinstance(stop, BaseException):
                error = stop
            elif stop is not None:
                self.waker = adopt_waker(wl_waker_clone(waker))
                if not stop.done():
                    return RawPending
            self.stopped_at = self.waker = stop = None

            if error is None:
                status = PyIter_Send(self.coroutine, None, &out)
            else:
                status = throw_into(self.coroutine, error, &out)
            if status == PYGEN_ERROR:
                self.finished = True
                raise take_error()
            yielded = steal(out)
            if status == PYGEN_RETURN:
                return yielded
            if yielded is None:  # asyncio.sleep(0)
                wl_waker_wake_by_ref(waker)
                return RawPending
            self.stopped_at = self.stop_at(yielded)

    cdef object stop_at(self, yielded):
        """What to wait on, or the error to raise at the `await`."""
        if type(yielded) is Awaiter:
            return yielded
        if not asyncio.isfuture(yielded):
            return RuntimeError(
                f"{self!r} yielded {yielded!r}, which belongs to neither wakeloop nor asyncio"
            )
        yielded._asyncio_future_blocking = False
        cdef Runtime runtime = current_runtime()
        if runtime is not None and runtime.on_worker:
            return needs_the_loop(repr(self), yielded)
        yielded.add_done_callback(self._asyncio_future_done)
        return yielded

    def _asyncio_future_done(self, future):
        with cython.critical_section(self):
            waker = self.waker
        if waker is not None:
            waker.wake_by_ref()

    cdef int do_close(self) except -1:
        stop, self.stopped_at, self.waker = self.stopped_at, None, None
        if type(stop) is not Awaiter and asyncio.isfuture(stop):
            stop.remove_done_callback(self._asyncio_future_done)
        self.coroutine.close()
        return 0


def into_future(awaitable):
    """A coroutine, or any other awaitable, as a `Future` that anyone can poll.

    Closing the future closes the coroutine, as dropping it does in Rust: `finally` blocks run,
    but cannot await. A `Future` is returned as it is.
    """
    if isinstance(awaitable, Future):
        return awaitable
    cdef CoroutineFuture future = CoroutineFuture.__new__(CoroutineFuture)
    future.coroutine = as_coroutine(awaitable, "into_future")
    return future

"""A coroutine as a `Future`: the state machine that `async def` writes for you."""

cimport cython
from cpython.object cimport PyObject

from wakeloop.core.asyncio_bridge cimport DoneWaker
from wakeloop.core.awaiter cimport Awaiter, awaiter_for, resume_coroutine, set_resuming
from wakeloop.core.future cimport BuiltinFuture, Future
from wakeloop.core.poll cimport RawPending
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.core.waker cimport Context
from wakeloop.ffi.capi cimport (
    PYGEN_ERROR,
    PYGEN_RETURN,
    PyCoro_CheckExact,
    PySendResult,
    raise_error,
    steal,
    take_error,
)
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_wake_by_ref
from wakeloop.ffi.nesting cimport wl_enter_level, wl_leave_level

import enum

from wakeloop.core.asyncio_bridge import iscoroutine, isfuture, running_loop
from wakeloop.core.errors import discard, needs_the_loop, require_awaitable, wait_for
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
    return awaitable if iscoroutine(awaitable) else wait_for(awaitable)


cpdef list check_awaitables(awaitables, str caller):
    """The arguments as a list. If one cannot be awaited, the coroutines among them are closed."""
    cdef list taken = []
    try:
        taken.extend(awaitables)
        for each in taken:
            if isinstance(each, Future) or PyCoro_CheckExact(each):
                continue
            if type(each) in (list, tuple, set):
                taken.extend(each)
                raise TypeError(
                    f"{caller}() needs a coroutine or a Future, not a {type(each).__name__}: "
                    "pass each one by itself, as with *awaitables"
                )
            require_awaitable(each, caller)
    except BaseException:
        for each in taken:
            discard(each)
        raise
    return taken


@cython.final
@cython.trashcan(True)
cdef class CoroutineFuture(BuiltinFuture):
    """A coroutine that is run by polling. `into_future` makes one."""

    cdef object coroutine
    cdef object stopped_at  # An Awaiter, a DoneWaker, an error to throw in, or None.
    cdef bint started
    cdef bint closes_value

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
        if type(stop) is DoneWaker:
            return (<DoneWaker>stop).future
        return (<Awaiter>stop).future if type(stop) is Awaiter else None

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
        wl_enter_level(" while polling nested futures")
        self.started = True
        try:
            return self.drive(waker, cx)
        finally:
            wl_leave_level()

    cdef object drive(self, const wl_waker* waker, Context cx):
        """Poll what the coroutine is stopped at. For as long as that is ready, resume it."""
        cdef Budget* budget = &this_thread().budget
        cdef PyObject* out = NULL
        cdef PySendResult status
        while True:
            stop = self.stopped_at
            if type(stop) is Awaiter and not (<Awaiter>stop).poll(waker, cx):
                return RawPending
            if type(stop) is DoneWaker and not (<DoneWaker>stop).poll(waker):
                return RawPending
            self.stopped_at = None
            budget.left -= budget.enforced

            error = stop if isinstance(stop, BaseException) else None
            if type(stop) is Awaiter:
                set_resuming(this_thread(), <Awaiter>stop)
            status = resume_coroutine(this_thread(), self.coroutine, error, &out)
            if status == PYGEN_ERROR:
                self.finished = True
                return raise_error(take_error())
            yielded = steal(out)
            if status == PYGEN_RETURN:
                return yielded
            self.stopped_at = self.stop_at(yielded)
            if yielded is None or (budget.enforced and budget.left <= 0):
                wl_waker_wake_by_ref(waker)
                return RawPending

    cdef object stop_at(self, yielded):
        """What to wait on, or the error to raise at the `await`. None is `asyncio.sleep(0)`."""
        if yielded is None or type(yielded) is Awaiter:
            return yielded
        if not isfuture(yielded):
            return RuntimeError(
                f"{self!r} yielded {yielded!r}, which belongs to neither wakeloop nor asyncio"
            )
        yielded._asyncio_future_blocking = False
        if this_thread().runtime and running_loop() is None:  # On a worker.
            return needs_the_loop(repr(self), yielded)
        return DoneWaker(yielded)

    cdef int do_close(self) except -1:
        stop, self.stopped_at = self.stopped_at, None
        if type(stop) is DoneWaker:
            (<DoneWaker>stop).close()
        self.coroutine.close()
        return 0

    cdef bint do_put_back(self, value) except -1:
        if self.closes_value:
            value.close()
        return self.closes_value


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


def closed_if_put_back(coroutine):
    """As `into_future`, for a coroutine that opens something. Putting that back closes it."""
    cdef CoroutineFuture future = into_future(coroutine)
    future.closes_value = True
    return future

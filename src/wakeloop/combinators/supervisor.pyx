"""A future that has work under way, and so cannot be cancelled in an instant.

Cancelling a task closes the future that it waits on, unless that is a `Supervisor`. This one is
told to wind down, and is polled until it has. It may still end with a value, such as a message
that a child had taken. Then the value arrives, and the cancellation is put off to the next `await`.
"""

cimport cython

from wakeloop.ffi.csrc cimport wl_entry, wl_waker, wl_waker_wake_by_ref
from wakeloop.core.future cimport Awaiter, Future, poll_for_python
from wakeloop.runtime.runtime cimport Runtime, current_runtime, require_runtime
from wakeloop.core.poll cimport RawPending, from_poll
from wakeloop.runtime.ready_queue cimport task_vtable
from wakeloop.aio.spawn cimport spawn_on
from wakeloop.aio.task_host cimport TaskHost
from wakeloop.core.waker cimport Context, Waker, context_for

import asyncio
import logging
from asyncio import CancelledError

from wakeloop.aio.private import running_loop


cdef class Supervisor(Future):
    """A subclass has three methods, none of which is called after it has finished.

    `_poll(cx)` is its poll. `_wind_down(message)` cancels its work, after which `_poll` raises
    CancelledError once that has ended. `_release()` returns the futures that it still holds, to
    be closed.
    """

    cdef Waker waker
    cdef tuple request  # Holds the message of a cancellation that `_wind_down` is yet to be given.
    cdef tuple accepted  # Likewise, for the last one of all.
    cdef bint polling
    cdef bint finished
    cdef bint released

    def poll(self, Context cx not None):
        """Return `Ready(value)`, or arrange for `cx.waker` to be woken and return `PENDING`."""
        return poll_for_python(self, cx)

    def close(self):
        """Give up at once: close the futures that it holds, and cancel its tasks."""
        self.raw_close()

    cdef object raw_poll(self, const wl_waker* waker, Context cx):
        if cx is None:
            cx = context_for(waker)
        request = self.begin_poll(cx.waker)
        try:
            if request is not None:
                self._wind_down(*request)
            outcome = from_poll(self._poll(cx), self)
        except BaseException as error:
            self.finish(waker, isinstance(error, CancelledError))
            raise
        if outcome is RawPending:
            self.polling = False
        else:
            self.finish(waker, False)
        return outcome

    cdef tuple begin_poll(self, Waker waker):
        with cython.critical_section(self):
            if self.finished or self.polling:
                raise RuntimeError(
                    f"{self!r} was polled during its own poll, or after it had finished or been "
                    "closed: a future is good for one await, so make a new one"
                )
            self.polling = True
            request, self.request = self.request, None
            self.waker = waker
        return request

    cdef int finish(self, const wl_waker* waker, bint cancelled) except -1:
        self.polling = False
        self.raw_close()
        if self.accepted is not None and not cancelled:
            cancel_at_next_await(waker, self.accepted[0])
        return 0

    cdef int raw_close(self) except -1:
        # A loop and not a recursion, since a nest that was never polled may be of any depth.
        cdef list futures = self.let_go()
        while futures:
            future = futures.pop()
            if isinstance(future, Supervisor):
                futures += (<Supervisor>future).let_go()
            else:
                close_future(future)
        return 0

    cdef list let_go(self):
        """Finish, and return the futures to close, the first of them last."""
        with cython.critical_section(self):
            if self.released:
                return []
            if self.polling:
                raise RuntimeError(f"{self!r} was closed during its own poll")
            self.finished = self.released = True
            self.waker = None
        try:
            return self._release()[::-1]
        except RecursionError:
            self.released = False  # Its parent has more room on the stack, and will try again.
            raise

    cdef object cancels_through(self):
        cdef Canceller canceller = Canceller.__new__(Canceller)
        canceller.supervisor = self
        return canceller


@cython.final
cdef class Canceller:
    """What a task cancels in place of itself. Any thread may, so the poll does the work."""

    cdef Supervisor supervisor

    def cancel(self, msg=None):
        cdef Supervisor supervisor = self.supervisor
        cdef tuple request = (msg,)
        with cython.critical_section(supervisor):
            if supervisor.finished:
                return False
            _kept_alive = supervisor.accepted
            supervisor.request = supervisor.accepted = request
            waker = supervisor.waker
        if waker is not None:
            wl_waker_wake_by_ref(&waker.raw)
        return True


cdef int cancel_at_next_await(const wl_waker* waker, message) except -1:
    """Give the task that is polling its cancellation back."""
    loop = running_loop()
    if waker.vtable == task_vtable():
        task = <object>(<wl_entry*>waker.data).owner
    else:
        task = None if loop is None else asyncio.current_task(loop)
    if task is None:
        return 0
    if loop is None:
        _cancel_again(task, task.cancelling(), message)
    else:
        # Not at once: asyncio would drop what the task returns, and before 3.13 would cancel it
        # even after an asyncio.timeout() around this await has taken the request back.
        loop.call_soon(_cancel_again, task, task.cancelling(), message)
    return 0


def _cancel_again(task, requests, message):
    if 0 < requests <= task.cancelling() and task.cancel(message):
        task.uncancel()  # It is the same request, and must count once.


def pass_cancellation(Future future not None, message):
    """Cancel a future as its task would. False if it has no work to end, and is to be closed."""
    if isinstance(future, Supervisor):
        if (<Supervisor>future).finished:
            return False
        future._wind_down(message)
        return True
    task = future.cancels_through()
    return task is not None and task.cancel(message)


def close_future(Future future not None):
    """Give up on a future. If that fails it is reported, since a result may be on its way out."""
    try:
        future.raw_close()
    except Exception as error:
        report(f"{type(future).__qualname__}.close() failed", error)


def report(str message, error=None):
    """Tell the loop's exception handler of something that no `await` will see."""
    cdef Runtime runtime = current_runtime()
    loop = running_loop() if runtime is None else runtime.get_loop()
    if loop is None:
        logging.getLogger("asyncio").error("%s", message, exc_info=error)
    elif error is None:
        loop.call_exception_handler({"message": message})
    else:
        loop.call_exception_handler({"message": message, "exception": error})


def awaited_future(yielded):
    """The `Future` for which a coroutine yielded this, or None if it is something else."""
    return (<Awaiter>yielded).future if type(yielded) is Awaiter else None


def spawn_here(awaitable):
    """Start a task of this thread's kind: a local one on the loop, a worker's on a worker."""
    return spawn_on(<TaskHost>require_runtime("a child task"), awaitable, None, "spawn")

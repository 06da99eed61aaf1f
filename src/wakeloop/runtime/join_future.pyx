"""The outcome of a task or an asyncio future, as a `Future`. Ours need no loop, on any thread."""

cimport cython

from wakeloop.core.asyncio_bridge cimport DoneWaker
from wakeloop.core.future cimport BuiltinFuture
from wakeloop.core.poll cimport RawPending
from wakeloop.core.waker cimport Context, adopt_waker
from wakeloop.ffi.csrc cimport wl_waker, wl_waker_clone, wl_waker_will_wake
from wakeloop.runtime.cancel cimport Cancellable, cancel_chain, has_owner
from wakeloop.runtime.completion cimport UNFINISHED, Completion, JoinWaker
from wakeloop.runtime.runtime cimport has_closed

import contextlib

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.errors import needs_the_loop


@cython.final
cdef class JoinFuture(BuiltinFuture):
    cdef object do_poll_now(self):
        target = self.target
        if not is_done(target):
            return RawPending
        # An error's traceback holds this future, which must not hold the error's task.
        self.finished, self.target, self.join_waker, self.done_waker = True, None, None, None
        return target.result()

    cdef object do_poll(self, const wl_waker* waker, Context cx):
        target = self.target
        cdef JoinWaker join_waker = self.join_waker
        if is_done(target):
            return self.do_poll_now()
        if not isinstance(target, Completion):
            if target.get_loop() is not running_loop():
                raise needs_the_loop("a combinator", target)
            if self.done_waker is None:
                self.done_waker = DoneWaker(target)
                self.done_waker._passes_cancel = self.passes_cancel
            self.done_waker.poll(waker)
            return RawPending
        with cython.critical_section(target):
            if join_waker is not None and (<Completion>target).state == UNFINISHED:
                if wl_waker_will_wake(&join_waker.waker.raw, waker):
                    return RawPending
        self.withdraw()
        self.join_waker = join_waker = JoinWaker.__new__(JoinWaker)
        join_waker.waker = adopt_waker(wl_waker_clone(waker))
        join_waker._passes_cancel = self.passes_cancel
        if (<Completion>target).add_waiter(join_waker, None):
            return RawPending
        return self.do_poll_now()

    cdef bint do_begin_cancel(self, message) except -1:
        if not self.passes_cancel or has_owner(self.target):
            return False
        if not is_done(self.target):
            cancel_from_any_thread(self.target, message)
        return True

    cdef int do_close(self) except -1:
        self.withdraw()
        self.target = None
        return 0

    cdef int withdraw(self) except -1:
        join_waker, done_waker = self.join_waker, self.done_waker
        self.join_waker = self.done_waker = None
        if join_waker is not None:
            (<Completion>self.target).withdraw(join_waker)
        return 0 if done_waker is None else done_waker.close()

    cdef object awaited_task(self):
        with cython.critical_section(self):
            return self.target if self.passes_cancel else None

    def __repr__(self):
        with cython.critical_section(self):
            name = getattr(self.target, "get_name", None)
        return f"<join of {'a future' if name is None else name()}>"


cdef JoinFuture join_future(target, bint passes_cancel):
    if isinstance(target, Completion):
        (<Completion>target).check_bound()
    cdef JoinFuture future = JoinFuture.__new__(JoinFuture)
    future.target, future.passes_cancel = target, passes_cancel
    return future


cdef inline bint is_done(target) except -1:
    if isinstance(target, Completion):
        return (<Completion>target).state != UNFINISHED
    return target.done()


cdef int cancel_from_any_thread(target, message) except -1:
    if isinstance(target, Cancellable):
        if has_closed((<Cancellable>target).runtime):
            return 0
        return cancel_chain(target, message, None)
    loop = target.get_loop()
    if loop.is_closed():
        return 0
    if loop is running_loop():
        target.cancel(message)
    else:
        with contextlib.suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(target.cancel, message)
    return 0

"""What a task waits on, and how a request to cancel it reaches that wait.

As in asyncio, a request goes to the future or task that is awaited. If that refuses, or the task
waits on something that it polls, the task is marked, and raises CancelledError in its next step.
"""

cimport cython
from cpython.version cimport PY_VERSION_HEX

from wakeloop.core.future cimport Awaiter
from wakeloop.aio.handle cimport call_soon
from wakeloop.runtime.runtime cimport Runtime
from wakeloop.aio.join cimport Join
from wakeloop.aio.future cimport UNSETTLED
from wakeloop.runtime.ready_queue cimport this_thread
from wakeloop.aio.task_host cimport OwnedTask

from asyncio import CancelledError


cdef class WaitingTask(OwnedTask):
    """The part of a task that other tasks and threads act on."""

    cdef void set_waiter(self, Wait wait, waiter) noexcept:
        with cython.critical_section(self):
            self.wait = wait
            self.waiter = waiter

    cdef int unblock(self) except -1:
        if self.runtime.debug:
            self.runtime.check_thread()
        with cython.critical_section(self):
            if self.wait == BLOCKED:
                self.wait = UNBLOCKED
                self.wake()
        return 0

    def cancel(self, msg=None):
        """Have CancelledError raised at the task's `await`. False if it is done already.

        Any thread may call this.
        """
        self.check_bound()
        self.unretrieved = False
        if self.state != UNSETTLED:
            return False
        self.send_down(msg)
        return True

    cdef int send_down(self, message) except -1:
        """A loop and not a recursion, since a chain of tasks can be long."""
        cdef WaitingTask task = self
        cdef WaitingTask below
        cdef WaitingTask landmark = self
        cdef Runtime stopped = None
        cdef size_t hops = 0
        try:
            while True:
                if task.runtime is not stopped and belongs_elsewhere(task):
                    if stopped is not None:
                        stopped.start_lock.release()
                        stopped = None
                    if not task.runtime.keep_stopped():
                        return have_its_loop_cancel(task, message)
                    stopped = task.runtime
                below = task.request(message)
                if below is None:
                    return 0
                if below is landmark:  # They await each other in a ring, so break it here.
                    landmark.unlisten([task])
                    task.breaks_ring = True
                    task.interrupt(message)
                    return task.unblock()
                task.owes_cancellation = False
                task = below
                hops += 1
                if hops & (hops - 1) == 0:
                    landmark = task
        finally:
            if stopped is not None:
                stopped.start_lock.release()

    cdef WaitingTask request(self, message):
        """Count a request and act on it, or return the task that it goes on to."""
        with cython.critical_section(self):
            self.cancel_requests += 1
        awaited = self.awaited()
        below = task_that_takes(awaited, message)
        if below is None:
            if awaited is not None and awaited.cancel(msg=message):
                self.owes_cancellation = False
            else:
                self.interrupt(message)
        return below

    cdef object awaited(self):
        """What a request should go to, or None."""
        with cython.critical_section(self):
            wait, waiter = self.wait, self.waiter
        if wait == LEAF:
            return (<Awaiter>waiter).future.cancels_through()
        return waiter if wait == BLOCKED or wait == UNBLOCKED else None

    cdef int interrupt(self, message) except -1:
        with cython.critical_section(self):
            if self.state != UNSETTLED:
                return 0
            _freed_after_the_lock, self.outcome = self.outcome, message
            self.must_cancel = True
            # In any other state a task of the loop is running or about to, and will see the mark.
            if self.wait == LEAF or self.runtime.on_worker:
                self.wake()
        return 0

    cdef bint pass_cancellation_on(self) except -1:
        """Hand a pending request to what the task awaits, and say whether that took it."""
        awaited = None if self.breaks_ring else self.awaited()
        if awaited is None or not awaited.cancel(msg=self._cancel_message):
            return False
        if self.breaks_ring:  # The request has come full circle.
            return False
        self.must_cancel = self.owes_cancellation = False
        return True

    cdef object take_cancellation(self, error):
        """The error with which to honour a pending request: `error`, if it will do."""
        self.must_cancel = self.owes_cancellation = self.breaks_ring = False
        return error if isinstance(error, CancelledError) else self.cancelled_error()

    def cancelling(self):
        """How many requests to cancel it have not been taken back."""
        return self.cancel_requests

    def uncancel(self):
        """Take back one request to cancel it, and return how many are left."""
        with cython.critical_section(self):
            if self.cancel_requests > 0:
                self.cancel_requests -= 1
                if not self.cancel_requests and PY_VERSION_HEX >= 0x030D0000:
                    self.must_cancel = False
            return self.cancel_requests

    # anyio's cancel scopes read these.

    @property
    def _must_cancel(self):
        return <bint>self.must_cancel

    @property
    def _fut_waiter(self):
        with cython.critical_section(self):
            return None if self.wait == MISTAKE else self.waiter


cdef WaitingTask task_that_takes(awaited, message):
    """The unfinished task that `awaited` is or stands for, if any. The request is now its own."""
    if type(awaited) is Join:
        task = (<Join>awaited).promise
        return task if isinstance(task, WaitingTask) and (<Join>awaited).take(message) else None
    if isinstance(awaited, WaitingTask) and (<WaitingTask>awaited).state == UNSETTLED:
        return awaited
    return None


cdef int have_its_loop_cancel(WaitingTask task, message) except -1:
    try:
        call_soon(task.runtime, task.cancel, (message,), None)
    except RuntimeError:  # The loop has closed meanwhile, and as a rule has ended the task first.
        if task.state == UNSETTLED:
            raise
    return 0


cdef bint belongs_elsewhere(WaitingTask task) except -1:
    """Whether it is the task of a loop that this thread is not running."""
    return not task.runtime.on_worker and this_thread().runtime != <void*>task.runtime

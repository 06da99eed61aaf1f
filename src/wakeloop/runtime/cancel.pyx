"""How a cancellation gets to a task's `await`. docs/toolkit.md has the six rules that it keeps.

Each `cancel()` adds a *request* to the task's list. A request is *delivered* when CancelledError is
raised in the task's coroutine, and one error delivers all that are waiting. A delivered request
stays in the list, where `cancelling()` counts it, until `uncancel()` or its scope takes it back.

A task does not raise a request over the head of what it awaits. It *passes* the request down, so
that the innermost work can clean up first, and goes on waiting. If that wait then ends with
CancelledError, the request has been delivered. If it ends with a value or another error, that must
not be lost either. So the `await` gives it, and the task *keeps* the request for its next `await`.
There is one exception, as in asyncio: an awaited task that raises the request has spent it, even if
that task then catches the error.

`progress` says where the undelivered requests are. From the least pressing to the most:

    IDLE    There are none.
    PASSED  What the task awaits has them. They go to a task or an asyncio future inside `cancel()`,
            and to a `Future` in the task's next step, by its `begin_cancel`.
    LATE    The task has them, but first polls once more. A timeout uses this, so that a value which
            came in time is not refused only because the loop was slow to look.
    KEPT    The task has them, and its next step or `await` will pass them on or deliver them.
    DUE     As KEPT, for a plain `cancel()` on the loop. This is asyncio's `_must_cancel`, and has
            its quirks: `uncancel()` may leave it set, and `Task.finish` then drops the result.
    FORCED  The task has stopped listening to the task that it awaits, which is owned or is in a
            ring. So it must raise at that `await`, even if the requests are taken back.

A request has one path to a task. If the task has an *owner*, which is the `Children` of a task
group or a combinator, only that passes requests to it. Any other waiter just stops waiting. With
two paths, one cancellation would arrive twice, and interrupt the cleanup that it had started.

That makes rule 1. Rules 2, 3, 4 and 6 are how the futures in tasks/ answer `begin_cancel`, and rule
5 is executor/shutdown.py. Any thread may cancel, and the task's critical section guards its fields.
"""

cimport cython
from cpython.version cimport PY_VERSION_HEX

from wakeloop.core.asyncio_bridge cimport cancel_stock_again, delivered_to_stock, is_cancelled_error
from wakeloop.core.awaiter cimport FAILED, Awaiter
from wakeloop.core.thread_state cimport Budget, this_thread
from wakeloop.runtime.completion cimport CANCELLED, UNFINISHED, Completion, Failure, State
from wakeloop.runtime.ready_queue cimport note_cancel
from wakeloop.runtime.runtime cimport Runtime, has_closed

from functools import partial

from wakeloop.core.asyncio_bridge import running_loop


cdef class Cancellable(Completion):
    """The part of a task that keeps its requests. `RawTask.step` calls it around each wait."""

    def cancel(self, msg=None):
        """Have CancelledError raised at the task's `await`. False if it is done already.

        Any thread may call this.
        """
        self.check_bound()
        self._is_unretrieved = False
        if self.state != UNFINISHED:
            return False
        cancel_chain(self, msg, None)
        return True

    def cancelling(self):
        """How many requests to cancel the task have not been taken back."""
        with cython.critical_section(self):
            # `asyncio.timeout` reads this as it is entered, and takes all that it counts for
            # delivered. Were a kept request counted, the timeout could swallow it as its own.
            if LATE <= self.progress <= KEPT and this_thread().task == <void*>self:
                return self.delivered
            return len(self.requests or ())

    def uncancel(self):
        """Take back one request to cancel the task, and return how many are left."""
        return self.take_back(None)

    cdef void wake(self) noexcept:
        """`RawTask` fills this in."""

    cdef bint has_undelivered(self) noexcept:
        return self.requests is not None and self.delivered < len(self.requests)

    # Sending a request, and taking one back.

    cdef Cancellable add_request(self, message, CancelScope sender):
        """Add a request. If it must go on to another of our tasks, returns that task."""
        cdef Progress kept_as = DUE if sender is None and not self.runtime.on_worker else KEPT
        if sender is not None and sender.is_deadline:
            kept_as = LATE
        empty = []  # Made outside the lock, since allocating can run a finalizer.
        if sender is None or may_cancel(sender):
            note_cancel(self)
        with cython.critical_section(self):
            if self.state != UNFINISHED or (sender is not None and not may_cancel(sender)):
                return None
            if sender is not None:
                sender.has_cancelled = True
            # anyio knows its request by the message, so one with none must not erase that. asyncio
            # keeps it too while a task waits on a future.
            keeps_message = sender is not None or self.wait == ON_FUTURE
            if message is not None or not (keeps_message and self.has_undelivered()):
                _freed_after_the_lock, self.outcome = self.outcome, message
            if self.requests is None:
                self.requests = empty
            self.requests.append(sender)
            below = task_below(self)
            future = self.awaited if self.wait == ON_ASYNCIO or self.wait == ASYNCIO_DONE else None
            if below is None and future is None:
                self.keep_requests(kept_as)
            elif self.progress == IDLE:
                self.progress = PASSED
        if below is None and future is not None and not future.cancel(msg=message):
            self.keep_requests(kept_as)  # The future is done, and so could not take them.
        return below

    cdef int keep_requests(self, Progress progress) except -1:
        """Leave the requests for the task's next step. The most pressing `progress` stands."""
        with cython.critical_section(self):
            self.progress = max(self.progress, <unsigned char>progress)
            # In any other state a task of the loop is running or queued, and needs no wake.
            if self.wait == ON_FUTURE or self.runtime.on_worker:
                self.wake()
        return 0

    cdef Py_ssize_t take_back(self, CancelScope sender) except -1:
        """Remove the newest request of `sender`'s, or else of anyone's. Returns `cancelling()`."""
        cdef Py_ssize_t index
        with cython.critical_section(self):
            if not self.requests:
                return 0
            for index in reversed(range(len(self.requests))):
                if self.requests[index] is sender:
                    break
            else:
                index = len(self.requests) - 1
            _freed_after_the_lock = self.requests.pop(index)
            if index < self.delivered:
                self.delivered -= 1
            if not self.requests:
                _error_freed_after_the_lock, self.raised_instead = self.raised_instead, None
            if self.progress == DUE:  # asyncio clears `_must_cancel` only from 3.13.
                if not self.requests and PY_VERSION_HEX >= 0x030D0000:
                    self.progress = IDLE
            elif self.progress != FORCED and not self.has_undelivered():
                self.progress = IDLE
        return self.cancelling()

    # Acting on the requests, in the task's own step.

    cdef int pass_to_future(self, Awaiter awaiter) except -1:
        """Tell the future. Unless it has work to wind down, its `await` raises CancelledError."""
        cdef bint is_forced
        with cython.critical_section(self):
            is_forced, self.progress = self.progress == FORCED, PASSED
        if is_forced or not awaiter.begin_cancel(self.cancel_message()):
            awaiter.fail(self.make_cancelled_error())
        return 0

    cdef int pass_to_asyncio(self, future) except -1:
        if future.cancel(msg=self.cancel_message()) and self.progress != FORCED:
            self.progress = PASSED
        return 0

    cdef object deliver(self, error):
        """Count every request as delivered. Returns the error to raise: `error`, if it will do."""
        with cython.critical_section(self):
            self.progress, self.delivered = IDLE, len(self.requests or ())
        return error if is_cancelled_error(error) else self.make_cancelled_error()

    cdef int settle_passed(self) except -1:
        """The wait that had the requests is over. Either it delivers them, or they come back."""
        if self.wait == ON_FUTURE:
            awaiter = <Awaiter>self.awaited
            comes_back = not awaiter.was_cancelled()
            error = awaiter.outcome if awaiter.stage == FAILED else None
        else:
            comes_back = ended_with_undelivered(self.awaited)
            error = getattr(self.awaited, "_exception", None) if comes_back else None
        with cython.critical_section(self):
            if self.progress == PASSED and comes_back:
                self.keep_for_next_await(error)
            elif self.progress == PASSED:
                self.progress, self.delivered = IDLE, len(self.requests or ())
        return 0

    cdef int keep_for_next_await(self, error) except -1:
        """A value, or `error`, has come ahead of the requests. Call it in the critical section."""
        if not must_cancel(self):
            self.progress = KEPT if self.has_undelivered() else IDLE
        # While there is budget, an `await` takes a ready future's value without telling the step.
        cdef Budget* budget = &this_thread().budget
        budget.left = min(budget.left, 0)
        if error is not None:
            self.raised_instead = error
        return 0

    cdef int report_displaced(self, ending) except -1:
        """The task, or a block of it, ends with the error `ending`. Report an error that it hides.

        An owner raises a child's error and keeps the request. If a `finally` then awaits, the
        request is delivered there, and the CancelledError takes that error's place.
        """
        if not is_cancelled_error(ending):
            return 0
        with cython.critical_section(self):
            error, self.raised_instead = self.raised_instead, None
        if error is not None and has_context(ending, error) and self.get_loop() is not None:
            # The report has no "task": asyncio would enter its context, which this step is in.
            self.report({
                "message": f"a cancellation interrupted the cleanup of {self.get_name()} after "
                "this error: to let a cleanup finish, pass it to wakeloop.uncancellable()",
                "exception": error,
            })
        return 0

    cdef bint complete(self, State state, outcome) except -1:
        if self.raised_instead is None:
            return Completion.complete(self, state, outcome)
        try:
            if state == CANCELLED:
                self.report_displaced((<Failure>outcome).error)
        finally:
            with cython.critical_section(self):
                _freed_after_the_lock, self.raised_instead = self.raised_instead, None
            is_first = Completion.complete(self, state, outcome)
        return is_first


cdef int cancel_chain(Cancellable task, message, CancelScope sender) except -1:
    """Cancel a task, the task that it awaits, and so on. Recursion would overflow the stack.

    The chain stops at a task that has an owner, or where tasks await each other in a ring. The last
    task is then FORCED to deliver the request itself. A ring comes back to `checkpoint`, which
    moves down after 1, 2, 4, ... hops (Brent's algorithm).
    """
    cdef Cancellable below, checkpoint = task
    cdef Runtime stopped = None  # Another thread's loop, which is kept from starting meanwhile.
    cdef size_t hops = 0
    try:
        while True:
            if task.runtime is not stopped and belongs_to_another_thread(task):
                if stopped is not None:
                    stopped.start_lock.release()
                    stopped = None
                if not task.runtime.keep_stopped():
                    return cancel_on_its_loop(task, message, sender)
                stopped = task.runtime
            below = task.add_request(message, sender)
            sender = None  # A scope is part of the first task. To the rest it is a plain cancel.
            if below is None:
                return 0
            if below is checkpoint or below._owner is not None:
                below.remove_waiters([task])
                task.keep_requests(FORCED)
                return task.unblock(below)
            task = below
            hops += 1
            if hops & (hops - 1) == 0:
                checkpoint = task
    finally:
        if stopped is not None:
            stopped.start_lock.release()


cdef bint belongs_to_another_thread(Cancellable task) except -1:
    return task.runtime.start_lock is not None and this_thread().runtime != <void*>task.runtime


cdef int cancel_on_its_loop(Cancellable task, message, CancelScope sender) except -1:
    try:
        task.runtime.call_back(partial(_continue_chain, task, sender), message, None)
    except RuntimeError:  # The loop has closed meanwhile, and as a rule has ended the task first.
        if task.state == UNFINISHED:
            raise
    return 0


def _continue_chain(Cancellable task not None, CancelScope sender, message):
    task.check_bound()
    cancel_chain(task, message, sender)


cdef Cancellable task_below(Cancellable task):
    """The unfinished task of ours to which a request for `task` goes straight on, or None."""
    below = task.awaited
    if task.wait == ON_FUTURE:
        below = None if must_cancel(task) else (<Awaiter>below).future.awaited_task()
        if has_owner(below):  # The wait only watches, and the task's next step ends it.
            return None
    if isinstance(below, Cancellable) and (<Cancellable>below).state == UNFINISHED:
        return below


cdef bint ended_with_undelivered(future) except -1:
    """Whether a finished future is a task that ended before it could raise a request."""
    if isinstance(future, Cancellable):
        return (<Cancellable>future).state != CANCELLED and (<Cancellable>future).has_undelivered()
    if isinstance(future, Completion) or not hasattr(future, "cancelling"):
        return False
    return not future.cancelled() and delivered_to_stock(future) < future.cancelling()


cdef bint has_context(later, earlier) except -1:
    """Whether `later` was raised, at any remove, while `earlier` was being handled."""
    cdef set seen = set()  # A program can make a ring of contexts.
    while later is not None and later is not earlier and id(later) not in seen:
        seen.add(id(later))
        later = later.__context__
    return later is earlier


@cython.final
cdef class CancelScope:
    """A block of a task that can be cancelled once, as a timeout's or a task group's can.

    It cancels the whole task. As the block ends it takes its request back, and works out whether
    the CancelledError was for that request alone, or must go on up for someone else's.
    """

    cdef int cancel(self) except -1:
        """Cancel the block, unless it has ended. Any thread may call this."""
        task = self.task
        if isinstance(task, Cancellable):
            return 0 if has_closed((<Cancellable>task).runtime) else cancel_chain(task, None, self)
        if not self.is_open or task.get_loop().is_closed():
            return 0
        # One of asyncio's own (stock) tasks is cancelled between its steps, since before 3.13 a
        # request made during one could not be undone. A deadline also waits for a step that is due.
        awaited = task._fut_waiter
        is_stepping = awaited is None or (self.is_deadline and awaited.done())
        if is_stepping or task.get_loop() is not running_loop():
            task.get_loop().call_soon_threadsafe(self._cancel_stock)
        else:
            self._cancel_stock()
        return 0

    def _cancel_stock(self):
        if may_cancel(self):
            self.has_cancelled = True
            self.task.cancel()

    cdef bint exit(self, error) except -1:
        """End the block, which `error` leaves. Returns whether a CancelledError is the scope's."""
        task = self.task
        with cython.critical_section(task):
            if not self.is_open:
                return False
            self.is_open = False
        if not self.has_cancelled:
            return False
        if isinstance(task, Cancellable):
            (<Cancellable>task).report_displaced(error)
            (<Cancellable>task).take_back(self)
        else:
            task.uncancel()
        return count_delivered(task) <= self.delivered_before

    cdef int repeat_request(self, leaver, cancellation, error) except -1:
        """The block raises `error` in place of `cancellation`, so the next `await` raises that.

        `leaver` is the task that leaves the block. In a generator, another may have entered it.
        """
        cdef Py_ssize_t delivered = self.delivered_before
        if leaver is None:
            return 0
        if leaver is not self.task:
            delivered = max(count_delivered(leaver) - 1, 0)
        message = cancellation.args[0] if cancellation.args else None
        if not isinstance(leaver, Cancellable):
            return cancel_stock_again(leaver, delivered, message)
        cdef Cancellable task = leaver
        task._cancel_message = message
        with cython.critical_section(task):
            task.delivered = min(task.delivered, delivered)
            return task.keep_for_next_await(error)


cdef CancelScope new_scope(task, bint is_deadline):
    cdef CancelScope scope = CancelScope.__new__(CancelScope)
    scope.task, scope.delivered_before = task, count_delivered(task)
    scope.is_open, scope.is_deadline = True, is_deadline
    return scope


cdef inline bint may_cancel(CancelScope scope) noexcept:
    return scope.is_open and not scope.has_cancelled


cdef Py_ssize_t count_delivered(task) except -1:
    if isinstance(task, Cancellable):
        return (<Cancellable>task).delivered
    return delivered_to_stock(task)

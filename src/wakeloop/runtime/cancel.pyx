"""Cancellation: six rules, and all the state that a task keeps for them.

1. A cancellation is never lost. A request stays with a task until it is raised there, or its sender
   takes it back. A value may beat it once. If the task passed it to a task that it awaits, and that
   one ends without having raised it, the request comes back.
2. A child is polled or it is cancelled, and is never frozen. When a direct child of a `select` has
   its winner, that child is the outer one's winner too. Nothing of this passes through a coroutine.
3. Every owner behaves alike. It passes each new request on to its children, waits for them all, and
   raises a child's error in preference to a cancellation. If the request then displaces that error,
   at an `await` in a cleanup, the error is reported. Requests that come before a child next runs
   count as one.
4. Ending a wait takes nothing. A combinator that gives no result puts back what its children took.
5. A close is a `cancel()` of each task that nobody owns or awaits, repeated until none is left.
6. `uncancellable` runs to its end. Requests that came meanwhile are raised at the next `await`.

Each `cancel()` adds a request to the task's list, and one CancelledError raises all that are
unraised. `progress` says where those are:

                cancel()                  the next step passes them on
       IDLE ---------------> DUE -----------------------------------------> PASSED
        ^                     |                       ^                      |  |
        |   the next step     |                       | the next `await`     |  |
        +---- raises them ----+                       |                      |  |
        |                                          DEFERRED <----------------+  |
        |                                             |     the wait gave a     |
        +--------- the next `await` raises them ------+     value or an error   |
        |                                                                       |
        +----------------------- the wait raised them --------------------------+

- A wait on a task or an asyncio future goes straight from IDLE to PASSED, inside `cancel()`.
- DUE is asyncio's `_must_cancel`, and has its quirks: `uncancel()` may leave it set, and it drops
  the result of a task that returns. A scope's request, or a worker's, starts as DEFERRED instead.
- FORCED is DUE for a task in a ring of awaits, which must raise the request and not pass it on.

A request can reach a task by two paths: from a group, and from a sibling that awaits the task.
So each request has a *cause*, a number that it keeps as it is passed on, and a task is not
interrupted twice for one cause. The `cancel()` calls of one step share a cause, since programs
cancel every task at once, as `asyncio.Runner` does at its end.

A wait passes a request on by `Future.begin_cancel`. So rules 2, 3, 4 and 6 need no state here: they
are how a `Combinator` answers that call. Rule 5 needs only `_owner`. Any thread may cancel, and the
task's critical section guards every field.
"""

cimport cython
from cpython.version cimport PY_VERSION_HEX
from libc.stdint cimport uint64_t

from wakeloop.core.awaiter cimport FAILED, Awaiter
from wakeloop.core.thread_state cimport ThreadState, this_thread
from wakeloop.runtime.completion cimport CANCELLED, UNFINISHED, Completion, Failure, State
from wakeloop.runtime.observer cimport note_cancel
from wakeloop.runtime.runtime cimport Runtime, current_runtime

from functools import partial

from wakeloop.core.asyncio_bridge import running_loop
from wakeloop.core.errors import CancelledError
from wakeloop.core.stock_tasks import awaiters_behind, defer_stock, give_back, raised_in_stock


cdef extern from "<stdatomic.h>":
    """
    static _Atomic uint64_t wl_last_cause;
    #define wl_new_cause() (atomic_fetch_add_explicit(&wl_last_cause, 1, memory_order_relaxed) + 1)
    """
    uint64_t new_cause "wl_new_cause" ()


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
            # `asyncio.timeout` reads this as it is entered. Were a deferred request counted, the
            # timeout would take it for one that had been raised already, and could swallow it.
            if self.progress == DEFERRED and this_thread().task == <void*>self:
                return self.raised
            return len(self.senders or ())

    def uncancel(self):
        """Take back one request to cancel the task, and return how many are left."""
        return self.take_back(None)

    cdef void wake(self) noexcept:
        pass

    cdef bint has_unraised(self) noexcept:
        return self.senders is not None and self.raised < len(self.senders)

    # Sending a request, and taking one back.

    cdef Cancellable cancel_one(self, message, CancelScope sender, uint64_t cause):
        """Add a request. If it goes on to another of our tasks, returns that task."""
        cdef Progress kept = DUE if sender is None and not self.runtime.on_worker else DEFERRED
        no_senders = []
        if sender is None or (sender.task is not None and not sender.has_cancelled):
            note_cancel(self)
        with cython.critical_section(self):
            if self.state != UNFINISHED:
                return None
            if sender is not None:
                if sender.task is None or sender.has_cancelled:
                    return None
                sender.has_cancelled = True
            if self.senders is None:
                self.senders = no_senders
            if cause == self.cause == this_thread().cancel_cause:
                # Still counted, so that a timeout inside the task does not swallow the request.
                is_raised = not self.has_unraised()
                self.raised += is_raised
                self.senders.append(sender)
                return None if is_raised else task_below(self)  # Going on finds a ring.
            self.cause = new_cause() if self.has_unraised() and cause != self.cause else cause
            # anyio knows its request by the message, which a wait on a future keeps, as in asyncio.
            keeps_message = sender is not None or self.wait == ON_FUTURE
            if message is not None or not (keeps_message and self.has_unraised()):
                _freed_after_the_lock, self.outcome = self.outcome, message
            self.senders.append(sender)
            below = task_below(self)
            awaited = self.awaited if self.wait == ON_FOREIGN or self.wait == FOREIGN_DONE else None
            if below is None and awaited is None:
                self.keep_request(kept)
            elif self.progress == IDLE:
                self.progress = PASSED
        if below is None and awaited is not None and not awaited.cancel(msg=message):
            self.keep_request(kept)
        return below

    cdef int keep_request(self, Progress progress) except -1:
        """Leave the requests for the task's next step."""
        with cython.critical_section(self):
            if self.progress != FORCED and (self.progress != DUE or progress == FORCED):
                self.progress = progress
            # In any other state a task of the loop is running or queued, and needs no wake.
            if self.wait == ON_FUTURE or self.runtime.on_worker:
                self.wake()
        return 0

    cdef Py_ssize_t take_back(self, CancelScope sender) except -1:
        """Remove the newest request of `sender`'s, or else of anyone's. Returns `cancelling()`."""
        cdef Py_ssize_t index
        with cython.critical_section(self):
            if not self.senders:
                return 0
            index = len(self.senders) - 1
            while index >= 0 and self.senders[index] is not sender:
                index -= 1
            index %= len(self.senders)
            _freed_after_the_lock = self.senders.pop(index)
            self.raised -= index < self.raised
            if not self.has_unraised():
                self.cause = 0
            if not self.senders:
                _so_is_this, self.preferred_error = self.preferred_error, None
            if self.progress == DUE:
                if not self.senders and PY_VERSION_HEX >= 0x030D0000:
                    self.progress = IDLE
            elif self.progress != FORCED and not self.has_unraised():
                self.progress = IDLE
            return self.cancelling()

    # Acting on the requests, in the task's own step.

    cdef bint pass_to_future(self, Awaiter awaiter) except -1:
        """Returns whether the future is winding down, and must be polled on."""
        with cython.critical_section(self):
            if self.progress == FORCED:
                return False
            self.progress = PASSED
        cdef uint64_t outer = swap_cause(self.cause)
        try:
            return awaiter.begin_cancel(self._cancel_message)
        finally:
            swap_cause(outer)

    cdef int pass_to_foreign(self, future) except -1:
        cdef uint64_t outer = swap_cause(self.cause)
        try:
            if future.cancel(msg=self._cancel_message) and self.progress != FORCED:
                self.progress = PASSED
        finally:
            swap_cause(outer)
        return 0

    cdef object take_cancellation(self, error):
        """Count every request as raised. Returns the error to raise: `error`, if it will do."""
        with cython.critical_section(self):
            self.progress, self.raised = IDLE, len(self.senders or ())
        return error if isinstance(error, CancelledError) else self._make_cancelled_error()

    cdef int settle_passed(self) except -1:
        """The wait that had the requests is over. Unless it raised them, they come back."""
        if self.wait == ON_FUTURE:
            awaiter = <Awaiter>self.awaited
            comes_back = not awaiter.was_cancelled()
            error = awaiter.outcome if awaiter.stage == FAILED else None
        else:
            comes_back = ended_without_raising(self.awaited)
            error = getattr(self.awaited, "_exception", None) if comes_back else None
        with cython.critical_section(self):
            if self.progress == PASSED and comes_back:
                self.defer(error)
            elif self.progress == PASSED:
                self.progress, self.raised = IDLE, len(self.senders or ())
        return 0

    cdef int defer(self, error) except -1:
        """Raise what is unraised at the next `await`, since a value or `error` has come first.

        The caller holds the critical section.
        """
        if not must_cancel(self):
            self.progress = DEFERRED if self.has_unraised() else IDLE
        # With budget left, an `await` of a ready future would never come back to the step.
        this_thread().budget.left = min(this_thread().budget.left, 0)
        if error is not None:
            self.preferred_error = error
        return 0

    cdef int report_displaced(self, ending) except -1:
        """`ending` ends the task or a block. As a cancellation, it would hide `preferred_error`."""
        if not isinstance(ending, CancelledError):
            return 0
        with cython.critical_section(self):
            error, self.preferred_error = self.preferred_error, None
        if error is not None and has_context(ending, error) and self.get_loop() is not None:
            # With a "task", asyncio would enter that task's context, which this step is in.
            self.report({
                "message": f"a cancellation interrupted the cleanup of {self.get_name()} after "
                "this error: to let a cleanup finish, pass it to wakeloop.uncancellable()",
                "exception": error,
            })
        return 0

    cdef bint complete(self, State state, outcome) except -1:
        if self.senders is None and self._owner is None:
            return Completion.complete(self, state, outcome)
        if state == CANCELLED:
            self.report_displaced((<Failure>outcome).error)
        message, gives_back = self._cancel_message, state != CANCELLED and self.has_unraised()
        stock_awaiters = awaiters_behind(self._waiters()) if gives_back else None
        cdef bint is_first = Completion.complete(self, state, outcome)
        with cython.critical_section(self):
            _freed_after_the_lock, self._owner = self._owner, None
            _so_is_this, self.preferred_error = self.preferred_error, None
        if is_first and stock_awaiters:
            give_back(stock_awaiters, message)
        return is_first


cdef inline uint64_t swap_cause(uint64_t cause) noexcept:
    """Until the next swap, this thread's requests pass on one of that cause. Returns the last."""
    cdef ThreadState* thread = this_thread()
    thread.cancel_cause, cause = cause, thread.cancel_cause
    return cause


cdef uint64_t cause_of_this_step(Cancellable task) except 0:
    """While a loop is stopped, all that its thread does is one step."""
    cdef Runtime runtime = current_runtime()
    if runtime is None and task.runtime.start_lock is not None:
        runtime = task.runtime
    if runtime is None:
        return new_cause()
    if not runtime.cancel_cause or runtime.cancel_step != runtime.meter.polls:
        runtime.cancel_cause, runtime.cancel_step = new_cause(), runtime.meter.polls
    return runtime.cancel_cause


cdef int cancel_chain(Cancellable task, message, CancelScope sender) except -1:
    """Cancel a task, the task that it awaits, and so on. Recursion would overflow the stack."""
    cdef Cancellable below, checkpoint = task
    cdef Runtime stopped = None
    cdef size_t hops = 0
    cdef uint64_t cause = this_thread().cancel_cause
    try:
        while True:
            if task.runtime is not stopped and belongs_to_another_thread(task):
                if stopped is not None:
                    stopped.start_lock.release()
                    stopped = None
                if not task.runtime.keep_stopped():
                    return cancel_on_its_loop(task, message, sender)
                stopped = task.runtime
            cause = cause or cause_of_this_step(task)
            below, sender = task.cancel_one(message, sender, cause), None
            if below is None:
                return 0
            # Brent's cycle detection: tasks that await each other in a ring come back here.
            if below is checkpoint:
                checkpoint.remove_waiters([task])
                task.keep_request(FORCED)
                return task.unblock()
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
        resume = partial(_cancel_for_cause, task, sender, this_thread().cancel_cause)
        task.runtime.call_back(resume, message, None)
    except RuntimeError:  # The loop has closed meanwhile, and as a rule has ended the task first.
        if task.state == UNFINISHED:
            raise
    return 0


def _cancel_for_cause(Cancellable task not None, CancelScope sender, uint64_t cause, message):
    task.check_bound()
    cdef uint64_t outer = swap_cause(cause)
    try:
        cancel_chain(task, message, sender)
    finally:
        swap_cause(outer)


cdef int abandon(Cancellable task) except -1:
    """Cancel the child of an owner that was dropped, unless the child is being cancelled already.

    The child becomes its own owner, so that a close only waits for its cleanup.
    """
    cdef uint64_t cause = task.cause
    if not cause:
        task._owner = task
    _cancel_for_cause(task, None, cause, None)
    return 0


cdef Cancellable task_below(Cancellable task):
    """The unfinished task of ours to which a request for `task` goes straight on, or None."""
    below = task.awaited
    if task.wait == ON_FUTURE:
        below = None if must_cancel(task) else (<Awaiter>below).future.awaited_task()
    if isinstance(below, Cancellable) and (<Cancellable>below).state == UNFINISHED:
        return below


cdef bint ended_without_raising(future) except -1:
    """Whether a finished future is a task that still had a request to raise."""
    if isinstance(future, Cancellable):
        return (<Cancellable>future).state != CANCELLED and (<Cancellable>future).has_unraised()
    if not hasattr(future, "cancelling") or future.cancelled():
        return False
    return raised_in_stock(future) < future.cancelling()


cdef bint has_context(later, earlier) except -1:
    """Whether `later` was raised, at any remove, while `earlier` was being handled."""
    cdef set seen = set()  # A program can make a ring of contexts.
    while later is not None and later is not earlier and id(later) not in seen:
        seen.add(id(later))
        later = later.__context__
    return later is earlier


cpdef bint has_owner(task) except -1:
    """Whether a close must leave the task to its owner."""
    owner = getattr(task, "_owner", None)
    return owner is not None and not owner.done()


@cython.final
cdef class CancelScope:
    """A block of a task, which can be cancelled once and then takes its own request back."""

    def __cinit__(self, task):
        self.task, self.cause = task, new_cause()
        self.raised_before = count_raised(task)

    cpdef cancel(self):
        """Cancel the block, unless it has ended. Any thread may call this."""
        with cython.critical_section(self):
            task = self.task
        if task is None or task.get_loop().is_closed():
            return
        if isinstance(task, Cancellable):
            _cancel_for_cause(task, self, self.cause, None)
        elif task.get_loop() is running_loop() and task._fut_waiter is not None:
            self._cancel_stock()
        else:  # Before 3.13, a request that is made during a stock task's step cannot be undone.
            task.get_loop().call_soon_threadsafe(self._cancel_stock)

    def cancel_children(self, cancel, bint passes_on):
        """Call `cancel()`, for this scope's own cause, or to pass on the task's newest request."""
        cdef uint64_t cause = self.cause
        if passes_on:
            task = self.former_task
            cause = (<Cancellable>task).cause if isinstance(task, Cancellable) else 0
        cdef uint64_t outer = swap_cause(cause)
        try:
            cancel()
        finally:
            swap_cause(outer)

    def _cancel_stock(self):
        if self.task is not None and not self.has_cancelled:
            self.has_cancelled = True
            self.task.cancel()

    cpdef bint exit(self, error=None) except -1:
        """End the block, which `error` leaves. Returns whether a CancelledError is the scope's."""
        task = self.task
        if task is None:
            return False
        with cython.critical_section(self, task):
            self.task, self.former_task = None, task
        if not self.has_cancelled:
            return False
        if isinstance(task, Cancellable):
            (<Cancellable>task).report_displaced(error)
            (<Cancellable>task).take_back(self)
        else:
            task.uncancel()
        return count_raised(task) <= self.raised_before

    def defer(self, cancellation, error):
        """After `exit`: `error` is raised in place of `cancellation`, so raise that again."""
        task, message = self.former_task, cancellation.args[0] if cancellation.args else None
        if isinstance(task, Cancellable):
            with cython.critical_section(task):
                (<Cancellable>task).raised = min((<Cancellable>task).raised, self.raised_before)
                task._cancel_message = message
                (<Cancellable>task).defer(error)
        elif task is not None:
            defer_stock(task, self.raised_before, message)


cdef Py_ssize_t count_raised(task) except -1:
    if isinstance(task, Cancellable):
        return (<Cancellable>task).raised
    return 0 if task is None else raised_in_stock(task)
